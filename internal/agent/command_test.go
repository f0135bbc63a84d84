package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// find is Find for tests, which must ask no installed agent for its version.
func find(t *testing.T, args []string) (name string, safeArgs []string) {
	bin := t.TempDir()
	for _, name := range []string{"echo", "printenv", "bash"} {
		if err := os.WriteFile(filepath.Join(bin, name), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin)
	c := Find(args)
	if found := c.Harnesses(); len(found) > 0 {
		name = found[0].Name
	}
	return name, c.Args(Launch{})
}

var quoted = strings.NewReplacer("features.shell_snapshot=false", "'features.shell_snapshot=false'")

func inShell(text string) []string { return []string{"/bin/sh", "-c", "--", text} }

func TestAgentIsRecognisedAndToldNotToSnapshot(t *testing.T) {
	for line, want := range map[string]string{ // ^ is where arguments are added
		"claude -p codex":                                                          "claude-code",
		"/nowhere/bin/codex ^ exec hi":                                             "codex",
		"npx -y @openai/codex@0.177.4 ^ exec":                                      "codex",
		"npx -p @openai/codex codex ^":                                             "codex",
		"npx --package=@openai/codex -- codex ^":                                   "codex",
		"pnpm dlx @openai/codex ^ resume":                                          "codex",
		"env -u A B=1 timeout -k 5 10m codex ^ a":                                  "codex",
		"npm exec @openai/codex -- ^ exec":                                         "codex",
		"npm exec -- codex ^ exec":                                                 "codex",
		"bunx opencode-ai@latest":                                                  "opencode",
		"npx @anthropic-ai/claude-code":                                            "claude-code",
		"/home/a/.local/share/claude/versions/2.1.358":                             "claude-code",
		"./codex-x86_64-unknown-linux-musl ^ exec":                                 "codex",
		"node /usr/lib/node_modules/@google/gemini-cli/dist/index.js":              "gemini-cli",
		"npx @earendil-works/pi-coding-agent":                                      "pi",
		"timeout --signal KILL 60 env --chdir /tmp flock lock taskset 0x1 codex ^": "codex",
		"command codex ^":                                                          "codex",
		"command -v codex":                                                         "",
		"agent -p hi":                                                              "cursor",
		"./agent":                                                                  "",
		"node server.js codex":                                                     "",
		"echo codex":                                                               "",
		"timeout 5 echo codex":                                                     "",
		"npx @other/codex":                                                         "",
		"npx eslint codex":                                                         "",
		"pnpm add @openai/codex":                                                   "",
		"npx -p":                                                                   "",
		"env":                                                                      "",
		"codex.sh":                                                                 "",
	} {
		name, args := find(t, strings.Fields(strings.Replace(line, "^", "", 1)))
		wantArgs := strings.Replace(line, "^", "--no-daemon -c features.shell_snapshot=false", 1)
		if name != want || strings.Join(args, " ") != wantArgs {
			t.Errorf("%s: got %q, %q", line, name, args)
		}
		name, args = find(t, inShell(strings.Replace(line, " ^", "", 1)+" \n'a  b'"))
		if name != want || !slices.Equal(args, inShell(quoted.Replace(wantArgs)+" \n'a  b'")) {
			t.Errorf("%s, as a script: got %q, %q", line, name, args)
		}
	}
}

func TestAgentsNameInsideQuotesIsLeftAlone(t *testing.T) {
	line := inShell(`env A="one codex two" printenv A; echo "; codex" # ; codex`)
	if name, args := find(t, line); name != "" || !slices.Equal(args, line) {
		t.Errorf("got %q", args)
	}
}

func TestNpmIsKeptFromTakingTheAddedOptions(t *testing.T) {
	_, args := find(t, strings.Fields("npm exec codex resume"))
	if got := strings.Join(args, " "); got != "npm exec codex -- --no-daemon -c features.shell_snapshot=false resume" {
		t.Errorf("got %s", got)
	}
}

func TestCodexGetsNoFlagThatItWouldRefuse(t *testing.T) {
	for _, own := range []string{"--no-daemon", "resume --remote=ws://localhost", "queue hi", "agents", "-m x remote-control start"} {
		_, args := find(t, strings.Fields("codex "+own))
		if got := strings.Join(args, " "); got != "codex -c features.shell_snapshot=false "+own {
			t.Errorf("got %s", got)
		}
	}
}

func TestAgentIsRecognisedInAShellsScript(t *testing.T) {
	for _, shell := range [][]string{{"sh", "-c"}, {"/bin/bash", "-lc"}, {"zsh", "-c", "--"}, {"timeout", "9", "bash", "--norc", "-eo", "pipefail", "-c"}} {
		name, args := find(t, append(shell, `A=1 exec codex "$1"`, "sh", "hi"))
		if want := append(shell, `A=1 exec codex --no-daemon -c 'features.shell_snapshot=false' "$1"`, "sh", "hi"); name != "codex" || !slices.Equal(args, want) {
			t.Errorf("got %q", args)
		}
	}
}

func TestEachAgentInAScriptGetsItsOptions(t *testing.T) {
	const options = " --no-daemon -c 'features.shell_snapshot=false'"
	_, args := find(t, inShell(`cd x && "$HOME/bin/codex" exec "$(codex e hi)" | claude -p; if true; then codex; fi`))
	want := `cd x && "$HOME/bin/codex"` + options + ` exec "$(codex` + options + ` e hi)" | claude -p; if true; then codex` + options + `; fi`
	if args[3] != want {
		t.Errorf("got %s", args[3])
	}
}

func TestAgentIsFoundInsideEvalAndAnotherShell(t *testing.T) {
	const options = ` --no-daemon -c '\''features.shell_snapshot=false'\''`
	for text, want := range map[string]string{
		`. x && eval 'codex exec "$A"' < /dev/null`: `. x && eval 'codex` + options + ` exec "$A"' < /dev/null`,
		`bash -c "\codex \$A"`:                      `bash -c '\codex` + options + ` $A'`,
		`eval codex "$A"`:                           `eval codex "$A"`, // found, but only the shell knows its text
	} {
		if name, args := find(t, inShell(text)); name != "codex" || args[3] != want {
			t.Errorf("got %q, %s", name, args[3])
		}
	}
}

func TestCodexFromBeforeItsDaemonGetsNoFlagForOne(t *testing.T) {
	for version, hasDaemon := range map[string]bool{"0.99.0": false, "0.155.9": false, "0.156.0": true, "1.2.0": true, "unknown": true} {
		codex := filepath.Join(t.TempDir(), "codex")
		if err := os.WriteFile(codex, []byte("#!/bin/sh\necho codex-cli "+version), 0o755); err != nil {
			t.Fatal(err)
		}
		for _, line := range [][]string{{codex}, {"npx", "@openai/codex@" + version}} {
			if _, args := find(t, line); slices.Contains(args, "--no-daemon") != hasDaemon || !slices.Contains(args, "features.shell_snapshot=false") {
				t.Errorf("%s: got %q", version, args)
			}
		}
	}
}

func TestOpenCodeIsKeptFromItsSharedServerFromVersion2On(t *testing.T) {
	for line, want := range map[string]bool{
		"npx @opencode/cli": true, "npx @opencode/cli run check the service": true, "npx @opencode/cli service stop": false,
		"npx @opencode/cli run --server=http://localhost": false, "npx opencode-ai": false, "opencode": false,
	} {
		if _, args := find(t, strings.Fields(line)); slices.Contains(args, "--standalone") != want {
			t.Errorf("got %q", args)
		}
	}
}

func TestPiIsToldOfTheSkillsUnlessItRunsASubcommand(t *testing.T) {
	for line, want := range map[string]string{"pi -p hi": `pi --skill '/it'\''s here' -p hi`, "pi install x": "pi install x", "claude": "claude"} {
		if got := Find(inShell(line)).Args(Launch{SkillDirs: []string{"/it's here"}})[3]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzOptionsLeaveAScriptAsItWasAroundThem(f *testing.F) {
	f.Add(`cd x && npm x pi@1 "$(pi a)" <<E | pi` + "\n`pi`\nE\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "codex") || strings.Contains(text, "-") || strings.Contains(text, "eval") {
			t.Skip() // it would be run for its version, look like what is added, or be quoted anew
		}
		got := Find(inShell(text)).Args(Launch{SkillDirs: []string{"x"}})[3]
		if strings.NewReplacer(" -- --skill x", "", " --skill x", "").Replace(got) != text {
			t.Errorf("got %q", got)
		}
	})
}
