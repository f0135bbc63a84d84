package integration

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestValueTypedInTheWrongPlaceIsNeitherStoredNorRepeated(t *testing.T) {
	t.Parallel()
	const token = "sk_live_CANARY0123456789"
	u := newUser(t).with("A=plain-words-CANARY")
	u.envofs("pack", "acme/dev", "--set", "A").ok()
	for _, args := range [][]string{
		{"pack", "acme/dev", "--require", token},
		{"pack", "acme/dev", "--require", "plain-words-CANARY"},
		{"pack", "acme/dev", "--set=" + token},
		{"pack", "acme/dev", "--auth", `codex={"tokens": {"refresh_token": "CANARY/1"}}`},
		{"pack", "acme/dev", "--auth", "github=ghp_CANARY0123456789"},
		{"pack", "acme/dev", "--set", "A", "-----BEGIN PRIVATE KEY-----\nCANARY"},
		{"pack", "acme/dev", "--set", "A", "-CANARY"},
		{"scan", token},
		{token},
		{"CANARY", "--help"},
		{"help", "CANARY"},
		{"--CANARY"},
		{"pack", "acme/dev", "--CANARY"},
		{"pack", "acme/dev", "--json=CANARY"},
		{"pack", "acme/dev", "--", token},
		{"prune", "--keep", "CANARY"},
		{"up", "--watch=CANARY"},
		{"up", "--secrets", "CANARY"},
		{"up", "--allow-uid", "CANARY"},
		{"up", "--harness", `"CANARY`},
		{"completion", "CANARY"},
		{"run", "acme/dev", "--", "TOKEN=CANARY", "true"},
		{"up", "acme/dev", "--registry", "https://me:CANARY@registry.invalid"},
	} {
		if result := u.piping("x").envofs(args...).hides("CANARY"); result.Exit == 0 {
			result.fail("want a refusal")
		}
	}
	u.run("grep", "-r", "CANARY", u.Home).exits(1)

	// These only look like tokens, or are the command's own.
	u.write("sk-learn-pipelines-v2/SKILL.md", "text")
	u.envofs("pack", "acme/sk-learn-pipelines-2", "--skill", "sk-learn-pipelines-v2", "--skill-ref", "sk-learn-notebooks").ok()
	u.envofs("run", "acme/dev", "--", "echo", token).prints(token + "\n")
}

func TestMistakeInTheCommandLineExitsWith2AndSaysWhereToLook(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs().exits(2).prints("").says("Use a pack:", "refresh")
	u.envofs("refrsh").exits(2).says("no such command", "`envofs --help`")
	u.envofs("help", "refrsh").exits(2).says("no such command")
	u.envofs("status", "--jsn").exits(2).says("--jsn", "`envofs status --help`")
	u.envofs("up", "--dir").exits(2).says("--dir", "needs an argument")
	u.envofs("up", "--watch=soon").exits(2).says("--watch", "30s")
	u.envofs("unmount", "a", "b").exits(2).says("usage: envofs down [DIR]")
	u.envofs("--version").ok().prints(u.envofs("version").Stdout)
	u.envofs("help", "up").ok().prints(u.envofs("up", "-h").Stdout)
}

func TestSkillCannotCarryAMountsSecretFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease), "--secrets", "closed").ok()
	u.sh(`mkdir deploy; ln -s ../.env.d/dev.local deploy/.env; envofs pack acme/other --skill deploy`).exits(1).says("secret file of the mount")
	u.envofs("pack", "acme/other", "--skill", u.mount(fixture(fleetV1)).Dir).exits(1).says("secret file of the mount")
	u.run("grep", "-r", "CANARY", u.Home).exits(1)
	u.envofs("pack", "acme/other", "--skill", u.mount(fixture(fleetV1)).path(".envo/skills/release-notes")).ok()
}

func TestProvidersKeyWinsOverAnEmptyPlaceholder(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.with("OPENAI_API_KEY=the-teams").piping("OPENAI_API_KEY=\nX=1\n").envofs("pack", "acme/dev", "--from-env", "-", "--auth", "openai").ok()
	u.envofs("run", "acme/dev", "-c", "echo $OPENAI_API_KEY").prints("the-teams\n")
	u.with("OPENAI_API_KEY=my-own", "Y=2").envofs("pack", "acme/dev", "--set", "Y").ok().says("new credential  openai")
}

func TestAgentsOwnRunKnowsTheSecretsThatARefreshReplaced(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_TOKEN=envo_CANARY-token", "ENVO_REGISTRY=")
	next := u.Root + "/next"
	u.run("cp", u.publish(release{Version: 2, Vars: map[string]string{"A": "rotated-value", "B": "b"}}), next).ok()
	source := u.publish(release{Vars: map[string]string{"A": "CANARY-old", "B": "b", "GONE": "CANARY-gone"}})
	result := u.envofs("run", source, "--attach", "--", "sh", "-ec", `cp $1 $2; envofs refresh
		envofs run --no-mask --only B -- env; envofs run --mask -- env; cat /proc/$PPID/environ`, "sh", next, source)
	result.ok().says("GONE=<envofs:GONE>", "A=<envofs:A>", "ENVO_KEY=xxxx").hides("CANARY", strings.TrimSpace(readFile(t, fixture("test.key"))))
}

func TestGuardFollowsABackgroundCommandWhoseShellHasExited(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease)).ok()
	u.sh(`ln -s /bin/bash claude; mkfifo go out
		setsid -w ./claude -c 'sh -c "(read _ <go; cat .env.d/dev.local >out 2>&1) &"; echo >go; cat out; exit'`).ok().says("Permission denied")
}

func TestLongWorkShowsProgressOnATerminalOnly(t *testing.T) {
	t.Parallel()
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(1500 * time.Millisecond)
		w.WriteHeader(http.StatusNotFound)
	}))
	defer slow.Close()
	u := newUser(t).with("TERM=xterm", "ENVO_REGISTRY="+slow.URL)
	u.answering("inspect acme/dev").exits(1).says("opening the pack, ", "\r\x1b[Kenvofs: ")
	u.envofs("inspect", "acme/dev").exits(1).hides("opening the pack", "\x1b")
}
