package integration

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// These tests stand a script in for the agent, so that they can be exact about
// each shell that it starts. agents_leak_test.go has the real agents.

const (
	shellValue   = "token-CANARY-41c9e07d5b"
	otherValue   = "other-CANARY-8a17f3d2c6"
	rotatedValue = "fresh-CANARY-b60e95a1f4"
)

// newShellUser returns a user who has packed two secrets and a port as acme/dev.
func newShellUser(t *testing.T) *user {
	t.Helper()
	u := newUser(t)
	u.piping("TOKEN="+shellValue+"\nOTHER="+otherValue+"\nPORT=8080\n").envofs("pack", "acme/dev", "--from-env", "-").ok()
	return u
}

// A way is how the values reach an agent's commands. It returns the words
// before the agent's, for the flags given.
type way func(u *user, flags ...string) []string

func forEachWay(t *testing.T, test func(*testing.T, *user, way)) {
	for name, start := range map[string]way{
		"attached": func(_ *user, flags ...string) []string {
			return slices.Concat([]string{"envofs", "run", "acme/dev", "--agent"}, flags, []string{"--"})
		},
		"after up": func(u *user, flags ...string) []string {
			u.envofs("up", "acme/dev").ok()
			return slices.Concat([]string{"envofs", "run", "--agent"}, flags, []string{"--"})
		},
		"enter": func(u *user, flags ...string) []string {
			u.envofs("up", "acme/dev").ok()
			return slices.Concat([]string{u.path(".envo/enter"), "--agent"}, flags)
		},
		"without FUSE": func(_ *user, flags ...string) []string {
			return slices.Concat(withoutFUSE, []string{"envofs", "run", "acme/dev", "--agent"}, flags, []string{"--"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newShellUser(t), start)
		})
	}
}

// withoutFUSE are words before a command that hide /dev/fuse from it.
var withoutFUSE = []string{"unshare", "--mount", "sh", "-ec", `mount --bind /dev/null /dev/fuse; mount -o remount,bind,nodev /dev/fuse; exec "$@"`, "sh"}

// asAgent runs a script in dash, which reads no hook, as the agent.
func (u *user) asAgent(words []string, script string, args ...string) result {
	u.t.Helper()
	return u.run(words[0], slices.Concat(words[1:], []string{"dash", "-ec", script, "dash"}, args)...)
}

func TestAgentHoldsNoSecretAndItsShellsGetThemMasked(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "zsh")
	forEachWay(t, func(t *testing.T, u *user, start way) {
		agent := start(u)
		u.with("TOKEN="+shellValue).asAgent(agent, `env; echo "[$TOKEN]"`).ok().says("PORT=8080", "[]").hides("CANARY", "<envofs:")
		for _, shell := range []string{"bash -c", "bash -lc", "zsh -c", "zsh -lc"} {
			u.asAgent(agent, shell+` 'echo $TOKEN; printf %s "$TOKEN" > file; env >&2; set -x; : $OTHER'`).ok().
				prints("<envofs:TOKEN>\n").says("OTHER=<envofs:OTHER>", ": <envofs:OTHER>").hides("CANARY", fixtureKeyText(t))
			if got := u.read("file"); got != shellValue {
				t.Errorf("%s wrote %q", shell, got)
			}
		}
	})
}

func TestShellThatEnvofsCannotEnterGetsNoSecretsAndRunStillWorks(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.asAgent(start(u), `echo 'echo "[$TOKEN]"' | bash; sh -c 'echo "[$TOKEN]"'; env -u BASH_ENV bash -c 'echo "[$TOKEN]"'
			envofs run -c 'echo $TOKEN'; cd /; envofs run --only OTHER -c 'echo "[$TOKEN]" $OTHER'`).
			ok().prints("[]\n[]\n[]\n<envofs:TOKEN>\n[] <envofs:OTHER>\n")
	})
}

func TestOutputIsMaskedOnceAtTheOutside(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.asAgent(start(u), `bash -ec '
			printenv TOKEN | cat > piped
			bash -c "printenv TOKEN" > nested
			envofs run -- printenv TOKEN > again
			env -u TOKEN envofs run --only TOKEN -c "printenv TOKEN" | cat > narrowed
			cat piped'`).ok().prints("<envofs:TOKEN>\n")
		u.run("cat", "piped", "nested", "again", "narrowed").ok().prints(strings.Repeat(shellValue+"\n", 4))
	})
}

func TestNestedRunMasksWhatTheOutsideCannotKnow(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.piping(rotatedValue).envofs("pack", "acme/prod", "--set", "PROD").ok()
	u.run("envofs", "run", "acme/dev", "--agent", "--", "dash", "-c", `bash -c 'envofs run acme/prod --key-file "$FIXTURES/test.key" -c "echo \$PROD \$TOKEN"'`).
		ok().prints("<envofs:PROD> <envofs:TOKEN>\n")
}

func TestRotationReachesTheAgentsNextCommand(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.write(u.Root+"/new", rotatedValue)
		u.asAgent(start(u, "--give", "TOKEN", "--env", "ALIAS=a {{secret:TOKEN}}"), `
			env -u TOKEN envofs pack acme/dev --key-file "$FIXTURES/test.key" --set TOKEN < ../new > /dev/null
			[ ! -d .envo ] || envofs refresh > /dev/null
			bash -c 'echo "$TOKEN $ALIAS" > file; tr "\0" "\n" < /proc/$0/environ | grep ^TOKEN=' $$`).ok().prints("TOKEN=<envofs:TOKEN>\n")
		u.run("cat", "file").ok().prints(rotatedValue + " a " + rotatedValue + "\n")
	})
}

func TestValueThatWasRotatedAwayIsStillMasked(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.write(u.Root+"/new", rotatedValue)
		u.asAgent(start(u), `bash -c 'echo $TOKEN $OTHER > log'
			envofs pack acme/dev --key-file "$FIXTURES/test.key" --set TOKEN --unset OTHER < ../new > /dev/null
			[ ! -d .envo ] || envofs refresh > /dev/null
			bash -c 'cat log; echo "[$OTHER]"'`).ok().prints("<envofs:TOKEN> <envofs:OTHER>\n[]\n")
	})
}

func TestAgentKeepsTheUsersSettingsAndNoCopyOfASecret(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.piping("DEPLOY_TO=us-east-1\nAWS_PROFILE=app-development\n").envofs("pack", "acme/dev", "--from-env", "-").ok()
	u.with("DEPLOY_TO=us-east-1", "AWS_PROFILE=mine", "GH_TOKEN="+shellValue).
		asAgent([]string{"envofs", "run", "acme/dev", "--agent", "--"}, `echo $DEPLOY_TO $AWS_PROFILE "[$GH_TOKEN]"; bash -c 'echo $GH_TOKEN $AWS_PROFILE > file'`).
		ok().prints("us-east-1 mine []\n")
	u.run("cat", "file").ok().prints(shellValue + " app-development\n")
}

func TestRunWithoutFUSEStillFindsAnotherWorkdirsMount(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.piping("9090").envofs("pack", "acme/prod", "--set", "PORT").ok()
	u.in("../prod").envofs("up", "acme/prod").ok()
	u.asAgent(slices.Concat(withoutFUSE, []string{"envofs", "run", "acme/dev", "--agent", "--"}), `envofs run -- printenv PORT; cd ../prod; envofs run -- printenv PORT`).
		ok().prints("8080\n9090\n")
}

func TestOnlyBindsTheWholeRun(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.write("leaked", otherValue)
		agent := start(u, "--only", "PORT,TOKEN")
		for _, command := range []string{
			`bash -c "$1"`, `envofs run -c "$1"`, `bash -c 'envofs run -c "$0"' "$1"`, `envofs run acme/dev --key-file "$FIXTURES/test.key" -c "$1"`,
		} {
			u.asAgent(agent, command, `echo "$PORT $TOKEN [$OTHER]"; cat leaked`).ok().prints("8080 <envofs:TOKEN> []\n<envofs:OTHER>")
		}
		u.asAgent(agent, `envofs run --only OTHER -- true`).exits(1).says("was not given")
		u.asAgent(agent, `envofs run --env 'A={{secret:OTHER}}' -- true`).exits(1).says("was not given")
	})
}

func TestAgentGetsItsModelsCredentialsAndWhatItIsGiven(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.with("OPENAI_API_KEY=openai-CANARY-1").piping("CLAUDE_CODE_OAUTH_TOKEN=claude-CANARY-2\n").envofs("pack", "acme/dev", "--auth", "openai", "--from-env", "-").ok()
	for _, name := range []string{"claude", "codex", "own-agent"} {
		u.write(u.Root+"/"+name, "#!/bin/sh\nenv | grep CANARY | cut -d= -f1 | sort | xargs\n")
		u.run("chmod", "+x", u.Root+"/"+name).ok()
	}
	u.envofs("run", "acme/dev", "--", u.Root+"/claude").ok().prints("CLAUDE_CODE_OAUTH_TOKEN\n")
	u.envofs("run", "acme/dev", "--give", "OTHER", "--", u.Root+"/codex").ok().prints("OPENAI_API_KEY OTHER\n")
	u.envofs("run", "acme/dev", "--agent", "--env", "A={{secret:TOKEN}}", "--", u.Root+"/own-agent").ok().prints("A OPENAI_API_KEY\n")
	u.envofs("run", "acme/dev", "-c", `cd .. && ./claude "$TOKEN"`).ok().prints("CLAUDE_CODE_OAUTH_TOKEN\n").says("does not get TOKEN")
	u.envofs("run", "acme/dev", "--", "bash", "-lc", "../claude").ok().prints("CLAUDE_CODE_OAUTH_TOKEN\n")
	u.envofs("run", "acme/dev", "--", "bash", "-c", "cd ..; eval 'command ./codex'").ok().prints("OPENAI_API_KEY\n")
	u.envofs("run", "acme/dev", "--", "zsh", "-c", "../claude").ok().prints("CLAUDE_CODE_OAUTH_TOKEN\n")
	u.envofs("run", "acme/dev", "--give", "TOKEN", "--", u.Root+"/own-agent").exits(2).says("--agent")
	u.envofs("run", "acme/dev", "--give", "NOPE", "--", u.Root+"/claude").exits(1).says("NOPE", "not a variable")
}

func TestShellThatIsItselfTheAgentIsNotEntered(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	for _, shell := range []string{"bash", "zsh"} {
		for _, flags := range []string{"-c", "-lc"} {
			u.envofs("run", "acme/dev", "--agent", "--", "timeout", "60", shell, flags, `echo "[$TOKEN]"; `+shell+` -c 'echo $TOKEN'`).ok().prints("[]\n<envofs:TOKEN>\n")
		}
	}
}

func TestAgentInsideAnAgentsCommandIsMaskedToo(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.sh(`cp "$(command -v dash)" ../pi`).ok()
	// What the inner agent collects in a file is what its model would get.
	for _, start := range []string{"../pi", "$(echo ../pi)"} {
		u.asAgent([]string{"envofs", "run", "acme/dev", "--agent", "--"}, `bash -c "$1"`, start+` -c 'bash -c "printenv TOKEN" > seen; zsh -c "printenv TOKEN" >> seen; exit'`).ok()
		u.run("cat", "seen").ok().prints("<envofs:TOKEN>\n<envofs:TOKEN>\n")
	}
}

func TestMaskingOutsideAnAgentDoesNotCountForItsCommands(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.envofs("up", "acme/dev").ok()
	u.sh(`cp "$(command -v dash)" ../pi`).ok()
	for _, start := range []string{"$(echo ../pi)", "CURSOR_AGENT=1 sh"} {
		u.envofs("run", "--mask", "--only", "PORT", "-c", start+` -c 'envofs run -- printenv TOKEN > seen; exit'`).ok()
		u.run("cat", "seen").ok().prints("<envofs:TOKEN>\n")
	}
}

func TestAgentThatSavesItsShellsVariablesIsNotEntered(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.sh(`cp "$(command -v dash)" ../hermes`).ok()
	u.envofs("run", "acme/dev", "--", u.Root+"/hermes", "-c", `bash -c 'envofs run -c "echo \$TOKEN"; export -p > saved'`).ok().prints("<envofs:TOKEN>\n")
	u.run("cat", "saved").ok().says("PORT").hides("CANARY")
}

func TestEnteredShellBehavesAsItDoesWithoutEnvofs(t *testing.T) {
	t.Parallel()
	u := newShellUser(t).in("it's $HOME `here`")
	u.envofs("up", "acme/dev").ok()
	u.write("~/.profile", "echo profile\ngreet() { echo hello $1; }\nshopt -s extglob\n")
	u.write("~/own env", "echo own BASH_ENV\nown() { echo own; }\n")
	u.write("~/zsh/.zshenv", "echo own zshenv\n")
	u.write("~/zsh/.zprofile", "echo own zprofile\n")
	u.write("script", "echo $0 $1; false; echo $?\n")
	u = u.with("BASH_ENV=$HOME/own env", "ZDOTDIR="+u.path("~/zsh"), "SHLVL=1").piping("one\ntwo\n")
	for _, line := range []string{
		`bash -c 'echo "$0" "$@"; own; exit 42' name a 'b c' ''`, `bash -c 'read -r first; echo $first; cat'`, `bash -c ''`, `bash -c -- '-x'`,
		`bash -lc 'greet you; own; shopt extglob; ls /proc/$$/fd'`, `bash -ec 'false; echo went on'`, `bash -uc 'echo $UNSET'`, `bash -o pipefail -c 'false | true'`,
		`bash -fc 'echo *'`, `bash -O extglob -c 'echo @(script)'`, `zsh -o pipefail -c 'false | true'`, `zsh -ic 'echo $-' < /dev/null`, `bash -c 'bash script a; bash -c own'`, `bash script a`, `bash -c 'no-such-command'`, `bash -c 'echo out; echo err >&2' 2>&1`,
		// timeout signals its child and then its group, so the trap must not run again.
		`bash -c 'echo three >&3' 3> three; cat three`, `bash -c '(sleep 0.1; echo late) & echo early' | cat`, `timeout 0.5 bash -c 'trap "trap \"\" TERM; echo ended; exit 3" TERM; sleep 9 & wait'`,
		`env -u BASH_ENV bash -c 'echo $PWD; cd /; pwd; umask'`,
		`zsh -c 'echo "$0" "$@" $ZDOTDIR; exit 42' name a 'b c'`, `zsh -lc 'cat'`, `zsh -ec 'false; echo went on'`, `zsh -c 'zsh -c "echo nested"'`, `zsh script a`,
	} {
		want := u.run("dash", "-ec", line, "dash")
		got := u.asAgent([]string{"envofs", "run", "--agent", "--"}, line)
		if got.Stdout != want.Stdout || got.Exit != want.Exit || strings.ReplaceAll(got.Stderr, "/usr/bin/", "") != want.Stderr {
			t.Errorf("%s\n got %+v\nwant %+v", line, got, want)
		}
	}
	u.with("BASH_ENV=").asAgent([]string{"envofs", "run", "--agent", "--"}, `bash -c 'bash -x script a 2>&1'`).ok().prints("+ echo script a\nscript a\n+ false\n+ echo 1\n1\n")
}

func TestCommandIsToldThatItHasNoSecretsWhileTheViewIsGone(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "zsh")
	u := newShellUser(t)
	for _, start := range [][]string{{"envofs", "run", "acme/dev", "--agent", "--"}, {"envofs", "run", "--agent", "--"}} {
		u.asAgent(start, `envofs down > /dev/null
			for shell in "bash -c" "zsh -c" "$CLAUDE_CODE_SHELL_PREFIX"; do
				$shell 'echo "[$TOKEN]"' 2> said; grep -q 'gets no secrets' said; grep -q 'envofs up' said
			done
			envofs up acme/dev --key-file "$FIXTURES/test.key" > /dev/null; bash -c 'echo $TOKEN'`).ok().prints("[]\n[]\n[]\n<envofs:TOKEN>\n")
	}
}

func TestAgentsCommandsGetSecretsWhereTheStateCannotBeWritten(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	u.envofs("up", "acme/dev").ok()
	u.with("XDG_STATE_HOME=/dev/null/state").asAgent([]string{"envofs", "run", "--agent", "--"}, `bash -c 'echo $TOKEN'`).ok().prints("<envofs:TOKEN>\n")
}

func TestLockerIsSealedAndGoesWithItsRunEvenIfThatIsKilled(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	tmp := u.Root + "/tmp"
	agent := slices.Concat(withoutFUSE, []string{"envofs", "run", "acme/dev", "--agent", "--"})
	u.asAgent(agent, `find "$TMPDIR" -type f -exec cat {} +; stat -c %a "$TMPDIR"/*; bash -c 'printenv ENVOFS_UNLOCK'`).
		ok().says("secretbox", "700\n", "<envofs:ENVOFS_UNLOCK>").hides("CANARY")
	u.run("ls", "-A", tmp).ok().prints("")

	run := u.command(agent[0], append(agent[1:], "sh", "-c", "touch started; sleep 60")...)
	run.SysProcAttr.Setpgid = true
	must(t, run.Start())
	eventually(t, "the agent has started", func() bool { return u.run("test", "-e", "started").Exit == 0 })
	must(t, syscall.Kill(-run.Process.Pid, syscall.SIGKILL))
	_ = run.Wait() // it was killed
	eventually(t, "the locker is gone", func() bool {
		entries, _ := os.ReadDir(tmp)
		return len(entries) == 0
	})
}

func TestManyCommandsAtOnceEachGetTheValues(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, u *user, start way) {
		u.asAgent(start(u), `for i in $(seq 20); do bash -c 'echo $TOKEN' 2> /dev/null & done; wait`).ok().prints(strings.Repeat("<envofs:TOKEN>\n", 20))
	})
}

func TestContextTellsTheAgentWhatHoldsForTheWayItWasStarted(t *testing.T) {
	t.Parallel()
	u := newShellUser(t)
	const asItIs, throughRun = "`$NAME` works as it is", "Run a command that needs one as `envofs run -c"
	u.envofs("run", "acme/dev", "--agent", "--", "cat", ".envo/ENVIRONMENT.md").ok().says(asItIs).hides(throughRun)
	u.envofs("up", "acme/dev").ok()
	u.run("cat", ".envo/ENVIRONMENT.md").ok().says(throughRun, "$ENVOFS_RUN").hides(asItIs)
}
