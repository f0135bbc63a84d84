package run

import (
	"slices"
	"strings"
	"testing"
)

func TestAgentIsRecognisedAndToldNotToSnapshot(t *testing.T) {
	for line, want := range map[string]string{ // ^ is where arguments are added
		"claude -p codex":                         "claude-code",
		"/usr/local/bin/codex ^ exec hi":          "codex",
		"npx -y @openai/codex@0.177.4 ^ exec":     "codex",
		"npx -p @openai/codex codex ^":            "codex",
		"npx --package=@openai/codex -- codex ^":  "codex",
		"pnpm dlx @openai/codex ^ resume":         "codex",
		"env -u A B=1 timeout -k 5 10m codex ^ a": "codex",
		"npm exec @openai/codex -- ^ exec":        "codex",
		"npm exec -- codex ^ exec":                "codex",
		"bunx opencode-ai@latest":                 "opencode",
		"npx @anthropic-ai/claude-code":           "claude-code",
		"echo codex":                              "",
		"timeout 5 echo codex":                    "",
		"npx @other/codex":                        "",
		"npx eslint codex":                        "",
		"pnpm add @openai/codex":                  "",
		"npx -p":                                  "",
		"env":                                     "",
		"codex.sh":                                "",
	} {
		h, args, known := Agent(strings.Fields(strings.Replace(line, "^", "", 1)))
		wantArgs := strings.Replace(line, "^", "--no-daemon -c features.shell_snapshot=false", 1)
		if h.Name != want || known != (want != "") || strings.Join(args, " ") != wantArgs {
			t.Errorf("%s: got %q, %q", line, h.Name, args)
		}
		h, args, _ = Agent(Script(strings.Replace(line, " ^", "", 1) + " \n'a  b'"))
		if h.Name != want || !slices.Equal(args, Script(wantArgs+" \n'a  b'")) {
			t.Errorf("%s, as a script: got %q, %q", line, h.Name, args)
		}
	}
}

func TestAgentsNameInsideQuotesIsLeftAlone(t *testing.T) {
	script := Script(`env A="one codex two" printenv A`)
	if _, args, known := Agent(script); known || !slices.Equal(args, script) {
		t.Errorf("got %q", args)
	}
}

func TestNpmIsKeptFromTakingTheAddedOptions(t *testing.T) {
	_, args, _ := Agent(strings.Fields("npm exec codex resume"))
	if got := strings.Join(args, " "); got != "npm exec codex -- --no-daemon -c features.shell_snapshot=false resume" {
		t.Errorf("got %s", got)
	}
}

func TestCodexGetsNoFlagThatItWouldRefuse(t *testing.T) {
	for _, own := range []string{"--no-daemon", "resume --remote=ws://localhost"} {
		_, args, _ := Agent(strings.Fields("codex " + own))
		if got := strings.Join(args, " "); got != "codex -c features.shell_snapshot=false "+own {
			t.Errorf("got %s", got)
		}
	}
}

func TestAgentIsRecognisedInAShellsScript(t *testing.T) {
	for _, shell := range [][]string{{"sh", "-c"}, {"/bin/bash", "-lc"}, {"zsh", "-c", "--"}} {
		_, args, known := Agent(append(shell, `A=1 exec codex "$1"`, "sh", "hi"))
		if want := append(shell, `A=1 exec codex --no-daemon -c features.shell_snapshot=false "$1"`, "sh", "hi"); !known || !slices.Equal(args, want) {
			t.Errorf("got %q", args)
		}
	}
}
