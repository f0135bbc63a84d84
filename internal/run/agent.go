package run

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/harness"
)

// Agent reports which known agent args would start. It returns args with the
// options added that keep that agent from saving its environment to disk.
func Agent(args []string) (h harness.Harness, safeArgs []string, known bool) {
	if at := scriptAt(args); at > 0 {
		safeArgs = slices.Clone(args)
		h, safeArgs[at], known = agentInScript(args[at])
		return h, safeArgs, known
	}
	h, at, added, known := findAgent(args)
	return h, slices.Concat(args[:at], added, args[at:]), known
}

// scriptAt returns where the script is in a command such as `bash -lc SCRIPT`, or 0.
func scriptAt(args []string) int {
	if len(args) < 3 || !slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[0])) ||
		!strings.HasPrefix(args[1], "-") || !strings.HasSuffix(args[1], "c") || strings.HasPrefix(args[1], "--") {
		return 0
	} else if args[2] == "--" && len(args) > 3 {
		return 3
	}
	return 2
}

// agentInScript is Agent for a script that starts with plain words.
func agentInScript(script string) (h harness.Harness, safeScript string, known bool) {
	words := strings.Fields(script)
	command := slices.IndexFunc(words, func(word string) bool { return word != "exec" && !strings.Contains(word, "=") })
	if command < 0 {
		return h, script, false
	}
	h, at, added, known := findAgent(words[command:])
	end := 0
	for _, word := range words[:command+at] {
		end += strings.Index(script[end:], word) + len(word)
	}
	if !known || strings.ContainsAny(script[:end], "'\"`\\#;&|<>(") {
		return harness.Harness{}, script, false
	}
	return h, strings.Join(slices.Concat([]string{script[:end]}, added), " ") + script[end:], true
}

// findAgent also returns the options to add, and before which of args.
func findAgent(args []string) (h harness.Harness, at int, added []string, known bool) {
	runner := afterWrappers(args)
	at, fromPackage := afterPackageRunner(args, runner)
	if at >= len(args) {
		return h, 0, nil, false
	}
	word := filepath.Base(args[at])
	if fromPackage {
		word = withoutVersion(args[at])
	}
	i := slices.IndexFunc(harness.All, func(h harness.Harness) bool {
		return slices.Contains(h.Commands, word) || fromPackage && slices.Contains(h.Packages, word)
	})
	if i < 0 {
		return h, 0, nil, false
	}
	h, at = harness.All[i], at+1
	// npm takes the options before "--" for its own, wherever they stand.
	if filepath.Base(args[runner]) == "npm" && !slices.Contains(args[runner:at], "--") && len(h.NoSnapshotArgs) > 0 {
		if at < len(args) && args[at] == "--" {
			at++
		} else {
			added = []string{"--"}
		}
	}
	return h, at, append(added, precautions(h, args[at:])...), true
}

// precautions returns the options to put before an agent's own arguments.
func precautions(h harness.Harness, own []string) []string {
	if end := slices.Index(own, "--"); end >= 0 {
		own = own[:end]
	}
	if h.Daemon.Off == "" || slices.ContainsFunc(own, func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return flag == h.Daemon.Off || slices.Contains(h.Daemon.Unless, flag)
	}) {
		return h.NoSnapshotArgs
	}
	return append([]string{h.Daemon.Off}, h.NoSnapshotArgs...)
}

// afterWrappers skips commands such as `timeout 600` that run the rest.
func afterWrappers(args []string) (at int) {
	wrappers := []string{"env", "nice", "nohup", "time", "timeout", "setsid", "stdbuf", "caffeinate"}
	for at < len(args) && slices.Contains(wrappers, filepath.Base(args[at])) {
		for at++; at < len(args); at++ {
			if arg := args[at]; slices.Contains([]string{"-u", "-C", "-s"}, arg) {
				at++
			} else if strings.IndexAny(arg, "-0123456789") != 0 && !strings.Contains(arg, "=") {
				break
			}
		}
	}
	return at
}

// afterPackageRunner skips npx or one of its like, with its options.
func afterPackageRunner(args []string, at int) (next int, found bool) {
	for _, runner := range [][]string{
		{"npx"}, {"bunx"}, {"pnpx"}, {"bun", "x"}, {"npm", "exec"}, {"npm", "x"}, {"pnpm", "dlx"}, {"pnpm", "exec"}, {"yarn", "dlx"},
	} {
		next = at + len(runner)
		if next > len(args) || filepath.Base(args[at]) != runner[0] || !slices.Equal(args[at+1:next], runner[1:]) {
			continue
		}
		for ; next < len(args) && strings.HasPrefix(args[next], "-"); next++ {
			if slices.Contains([]string{"-p", "--package", "--registry", "--cache", "--prefix", "-w", "--workspace"}, args[next]) {
				next++
			}
		}
		return next, true
	}
	return at, false
}

// withoutVersion turns "@scope/name@1.2" into "@scope/name".
func withoutVersion(spec string) string {
	if at := strings.LastIndexByte(spec, '@'); at > 0 {
		return spec[:at]
	}
	return spec
}
