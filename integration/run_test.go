package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

// The fixture that these tests run with, and one of its secrets.
const (
	runSecret       = "fake-openai-CANARY-4f1c9a7e20b3"
	runSecretMasked = "<envofs:OPENAI_API_KEY>"
)

func runSource() string { return fixture("packs/fleet-agent/v1") }

// packOfValues writes a pack directory that holds values, and returns its path.
func packOfValues(u *user, values map[string]string, plain ...string) string {
	key, err := crypto.ParseKey([]byte(readFile(u.t, fixture("test.key"))), "the test")
	must(u.t, err)
	defer key.Close()
	draft := pack.Draft{Manifest: pack.Manifest{Project: "acme", Environment: "values", PackVersion: 1, Harness: "shell"}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		v := pack.Var{Name: name, Value: crypto.Seal([]byte(values[name]))}
		if slices.Contains(plain, name) {
			v.Mark = pack.MarkedPlain
		}
		draft.Vars = append(draft.Vars, v)
	}
	p, err := draft.Build(key)
	must(u.t, err)
	dir, err := os.MkdirTemp(u.Root, "pack")
	must(u.t, err, p.WriteDir(dir))
	return dir
}

// expectDelivered checks every way in which a process receives the values of source.
func expectDelivered(t *testing.T, u *user, source string, want map[string]string) {
	t.Helper()
	view := u.mount(source)
	// Each command starts with no environment but the key, and prints what it has.
	key := "ENVO_KEY=" + strings.TrimSpace(readFile(t, fixture("test.key")))
	env, envofs := testenv.Program(t, "env"), binDir+"/envofs"
	script := ". .envo/secrets/env.sh && exec " + env + " -0 -u PWD -u SHLVL -u _ -u PATH"
	for way, args := range map[string][]string{
		"run SOURCE": {key, envofs, "run", source, "--", env, "-0"},
		"run":        {envofs, "run", "--", env, "-0"},
		"run -c":     {envofs, "run", "-c", env + " -0 -u PWD -u SHLVL -u _"},
		"bash":       {testenv.Program(t, "bash"), "-c", script},
		"dash":       {testenv.Program(t, "dash"), "-c", script},
		"busybox":    {testenv.Program(t, "busybox"), "sh", "-c", script},
	} {
		got := map[string]string{}
		for variable := range strings.SplitSeq(strings.TrimSuffix(view.run(env, append([]string{"-i"}, args...)...).ok().Stdout, "\x00"), "\x00") {
			name, value, _ := strings.Cut(variable, "=")
			got[name] = value
		}
		for name := range maps.Keys(want) {
			if value, ok := got[name]; !ok || value != want[name] {
				t.Errorf("%s: %s is %.200q, want %.200q", way, name, value, want[name])
			}
		}
		if len(got) != len(want) {
			t.Errorf("%s: got the variables %q", way, slices.Sorted(maps.Keys(got)))
		}
	}
}

func TestRunAndShellsDeliverTheFixturesValues(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		var want map[string]string
		must(t, json.Unmarshal([]byte(readFile(t, fixture("expected/fleet-agent."+version+".values.json"))), &want))
		expectDelivered(t, newUser(t), fixture("packs/fleet-agent/"+version), want)
	}
}

func TestRunAndShellsDeliverArbitraryValues(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 1))
	pieces := []string{
		"'", `"`, `\`, "\n", "\r\n", "$", "$(exit 9)", "`exit 9`", "${HOME}", "#", " ", "\t", "=", "!", "~", "*", `\n`, `\u0041`,
		`'\''`, "{{secret:V1}}", "é", "🔑", "\u2028", "\ufeff", "\ufffd", "export A=1", "word",
	}
	values := map[string]string{"LARGEST": strings.Repeat("'", 128<<10-len("LARGEST=")-1)}
	for i := range 500 {
		var value []byte
		for range random.IntN(12) {
			if random.IntN(3) == 0 {
				value = utf8.AppendRune(value, 1+random.Int32N(255))
			} else {
				value = append(value, pieces[random.IntN(len(pieces))]...)
			}
		}
		values[fmt.Sprint("V", i)] = string(value)
	}
	u := newUser(t)
	expectDelivered(t, u, packOfValues(u, values), values)
}

func TestRunDeliversAnEnvFileAsPeopleSaveIt(t *testing.T) {
	u := newUser(t)
	u.write("saved.env", "\ufeff"+strings.Join([]string{
		`ESCAPES="x\ny \u001b \"q\" \d"`, `DECODED="x\ny \u001b \"q\" \d" # envofs: literal`, `LITERAL='x $y'`, `LINES="one`, `two"`, "", "# a comment", `HASH=p#w`, `COLOUR=#F00`, `NOTED=v # note`,
		`export EXPORTED=1`, `  SPACED = 1`, `DOLLAR=$B`, `BRACES="${HASH}"`, `COMMAND=$(id)`, `TWICE=first`, `TWICE=last`,
	}, "\r\n"))
	u.envofs("pack", "acme/saved", "--from-env", "saved.env").ok()
	expectDelivered(t, u, u.path("~/.local/share/envofs/packs/acme/saved"), map[string]string{
		"ESCAPES": "x\ny " + `\u001b \"q\" \d`, "DECODED": "x\ny \x1b \"q\" \\d", "LITERAL": "x $y", "LINES": "one\ntwo", "HASH": "p#w", "COLOUR": "#F00", "NOTED": "v",
		"EXPORTED": "1", "SPACED": "1", "DOLLAR": "$B", "BRACES": "p#w", "COMMAND": "$(id)", "TWICE": "last",
	})
}

func TestRunPassesNamesThatNoShellCanHold(t *testing.T) {
	u := newUser(t)
	u.envofs("run", packOfValues(u, map[string]string{"a.b-c": "x"}), "--", "printenv", "a.b-c").ok().prints("x\n")
}

func TestRunBecomesTheCommandWhenItHasNothingToDo(t *testing.T) {
	pids := strings.Fields(newUser(t).sh(`echo $$; exec envofs run "$1" -c 'echo $$'`, runSource()).ok().Stdout)
	if len(pids) != 2 || pids[0] != pids[1] {
		t.Errorf("the pids are %q", pids)
	}
}

func TestRunWithASourceWritesOnlyAnEmptyMark(t *testing.T) {
	u := newUser(t)
	u.envofs("run", runSource(), "--mask", "--", "env").ok()
	u.sh(`find "$1" -mindepth 2 ! -type d -printf '%h %s\n'`, u.Root).ok().prints(u.Home + sharedMarks + " 0\n")
}

// sharedMarks notes the pack directories that a shared key has opened.
const sharedMarks = "/.local/state/envofs/pins/shared"

func TestRunDoesNotHangWithOneThreadInsideTheMount(t *testing.T) {
	t.Parallel()
	view := newUser(t).with("GOMAXPROCS=1").mount(fixture("bundles/fleet-agent.v1.envopack"))
	view.sh(`
		script=$(find "$PWD/.envo/skills" -type f -perm -u+x | head -n 1)
		cd "${script%/*}"
		want=$(envofs run -- "$script")
		test -n "$want"
		for i in $(seq 100); do
			test "$(envofs run -- "$script")" = "$want"
			test -n "$(envofs run --mask -- "$script")"
		done`).ok()
}

func TestRunLooksInThePacksPathAndThenInOurs(t *testing.T) {
	u := newUser(t)
	u.write("tools/uname", "echo a script without a first line\n")
	u.sh("chmod +x tools/uname").ok()
	source := packOfValues(u, map[string]string{"PATH": u.path("tools")})
	for _, mode := range []string{"--mask", "--no-mask"} {
		u.envofs("run", source, mode, "--", "uname").ok().prints("a script without a first line\n")
		u.envofs("run", source, mode, "--", "echo", "ours").ok().prints("ours\n")
	}
}

// withAgentScript puts a script on the user's PATH under an agent's name.
func withAgentScript(u *user, name, script string) *user {
	u.write(u.Root+"/agents/"+name, "#!/bin/sh\n"+script+"\n")
	u.run("chmod", "+x", u.Root+"/agents/"+name).ok()
	return u.with("PATH=" + u.Root + "/agents:" + binDir + ":" + os.Getenv("PATH"))
}

func TestRunAttachesForAnAgentAndDetachesAfterwards(t *testing.T) {
	forBothUsers(t, func(t *testing.T, u *user) {
		u = withAgentScript(u, "codex", `
			echo "args: $*"
			test -f .agents/skills/envofs-environment*/SKILL.md && ls .agents/skills/*/SKILL.md >/dev/null && echo attached
			cat .envo/secrets/env
			envofs run -c 'echo "$OPENAI_API_KEY"'
			exit 42`)
		// A key on stdin can be read only once.
		u.with("ENVO_KEY=").piping(readFile(t, fixture("test.key"))).envofs("run", "--key-file", "-", runSource(), "--", "codex", "exec").
			exits(42).says(`args: --no-daemon -c features.shell_snapshot=false -c shell_environment_policy.set.OPENAI_API_KEY="" exec`+"\n", "attached\n", "Permission denied", runSecretMasked).hides("CANARY")
		u.run("ls", "-A").ok().prints("")
	})
}

func TestRunsShareAWorkdirAndTheLastOneCleansUpEvenIfKilled(t *testing.T) {
	u := newUser(t)
	first := startJob(u, "run", runSource(), "--attach", "-c", "echo ready; exec sleep 100")
	first.await("ready")
	u.envofs("run", runSource(), "--attach", "--", "test", "-f", ".claude/rules/envo.md").ok()
	u.run("test", "-f", ".claude/rules/envo.md").ok()

	must(t, first.cmd.Process.Kill())
	first.end() // the command has gone too, or it would hold the pipe
	eventually(t, "the workdir is empty", func() bool { return u.run("ls", "-A").Stdout == "" })
}

func TestRunDetachesWhenTheCommandDoesNotStart(t *testing.T) {
	u := newUser(t)
	u.envofs("run", runSource(), "--attach", "--", "no-such-command").exits(127)
	u.envofs("run", fixture("packs/incomplete/v1"), "--attach", "--", "true").exits(1).says("STRIPE_SECRET_KEY")
	u.run("ls", "-A").ok().prints("")
}

func TestRunStartsAnAgentWithoutFUSEUnlessToldToAttach(t *testing.T) {
	u := withAgentScript(newUser(t), "claude", `echo "$PORT"`)
	withoutFUSE := func(flags string) result {
		return u.run("unshare", "-m", "sh", "-c", `mount -t tmpfs none /dev && touch /dev/null && exec envofs run "$0" `+flags+" -- claude", runSource())
	}
	if r := withoutFUSE("").ok().prints("8080\n").says("secrets only"); strings.Count(r.Stderr, "\n") != 1 {
		r.fail("want one line on stderr")
	}
	withoutFUSE("--attach").exits(1).prints("").says("FUSE is unavailable")
}
