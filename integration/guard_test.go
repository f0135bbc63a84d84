package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// underAgent runs a script below a process that has an agent's name.
func (u *user) underAgent(name, script string) result {
	u.t.Helper()
	agent := u.Root + "/" + name
	_ = os.Symlink("/bin/bash", agent) // or it is there already
	return u.run(agent, "-c", `bash -ec "$1"; exit`, name, script)
}

var guardedRelease = release{Harness: "claude-code", Vars: map[string]string{"TOKEN": "CANARY-value"}}

func TestGuardModes(t *testing.T) {
	t.Parallel()
	const (
		cat    = `cat .env.d/dev.local .envo/secrets/{env,env.sh,environ,keys/TOKEN}`
		source = `. .envo/secrets/env.sh; echo $TOKEN`
	)
	for mode, may := range map[string]struct{ person, agent bool }{
		"guarded": {true, false}, "closed": {false, false}, "open": {true, true},
	} {
		u := newUser(t)
		u.envofs("up", u.publish(guardedRelease), "--secrets", mode).ok()
		check := func(r result, allowed bool) {
			t.Helper()
			if allowed {
				r.ok().says("CANARY")
			} else if r.exits(1).prints(""); strings.Count(r.Stderr, "Permission denied") != 5 {
				r.fail("want each file refused under --secrets %s", mode)
			}
		}
		check(u.sh(cat), may.person)
		for _, agent := range []string{"claude", "codex", "opencode", "pi"} {
			check(u.underAgent(agent, cat), may.agent)
		}
		u.sh(source).ok().prints("CANARY-value\n")
		if sourced := u.underAgent("claude", source); may.agent {
			sourced.ok().prints("CANARY-value\n")
		} else {
			sourced.exits(1).says("Permission denied").hides("CANARY")
		}
	}
}

func TestRefusalIsAuditedAndExplained(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease)).ok()
	u.run("cat", ".claude/rules/envo.md").says(`"Permission denied" there is deliberate`, "envofs run -c")
	u.run("head", "-c1", ".envo/secrets/keys/TOKEN").ok()
	u.underAgent("claude", `grep -R CANARY .`).exits(2).prints("")
	audit := strings.Split(strings.TrimSpace(u.read(".envo/control/audit")), "\n")
	if len(audit) != 3 || !slices.Equal(strings.Fields(audit[1])[3:], []string{"head", ".envo/secrets/keys/TOKEN", "allowed"}) ||
		!slices.Equal(strings.Fields(audit[2])[3:], []string{"grep", ".envo/secrets/env", "refused"}) {
		t.Errorf("the audit file has %q", audit)
	}
	u.envofs("doctor").ok().says("grep (pid", "was refused .envo/secrets/env", "the agent claude", "envofs run -c").hides("CANARY")
}

func TestMountTrustsTheAgentThatAskedForItAndUpDoesNot(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(guardedRelease)
	u.underAgent("claude", `mkdir view; envofs mount `+source+` view; cat view/.envo/secrets/env`).ok().says("CANARY")
	u.underAgent("claude", `cat view/.envo/secrets/env`).exits(1).hides("CANARY")
	u.underAgent("claude", `envofs up `+source+`; cat .envo/secrets/env`).exits(1).hides("CANARY")
}

func TestUpClosesSecretsForAnAgentThatItCannotRecognise(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(guardedRelease)
	for harness, want := range map[string]string{"claude-code": "guarded", "shell": "guarded", "pi,gemini-cli": "closed", "copilot": "closed", "unheard-of": "closed"} {
		u.envofs("up", source, "--harness", harness).ok()
		if got := u.status().Secrets; got != want {
			t.Errorf("%s: secrets are %s, want %s", harness, got, want)
		}
		u.envofs("down").ok()
	}
	u.envofs("up", source).ok()
	u.envofs("up", source, "--harness", "gemini-cli", "--json").ok().says(`"secrets": "closed"`)
	u.envofs("up", source, "--secrets", "guarded").ok()
	u.envofs("up", source, "--harness", "copilot").exits(1).says("cannot tell this agent from you", "envofs down")
}

func TestGuardKnowsAnAgentByItsProcessNotItsThread(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease)).ok()
	must(t, os.Symlink(testenv.Program(t, "node"), u.Root+"/node"))
	// Node.js reads on a thread of its pool, and pi names its process like this.
	const read = `fs.promises.readFile(".env.d/dev.local", "utf8").then(console.log, e => console.log(e.code))`
	u.run(u.Root+"/node", "-e", `process.title = "pi";`+read).prints("EACCES\n")
	u.run(u.Root+"/node", "-e", read).says("CANARY")
}

func TestReaderOutsideTheServersPidNamespaceIsJudgedByUID(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// The server's /proc is its namespace's, and its mount shows only there.
	server := u.command("unshare", "--pid", "--mount-proc", "--kill-child", "envofs", "mount", "--foreground", u.publish(guardedRelease), u.Dir)
	// The whole group is killed, since an exec from another thread drops the signal of --kill-child.
	server.SysProcAttr.Setpgid = true
	must(t, server.Start())
	defer func() { _, _ = syscall.Kill(-server.Process.Pid, syscall.SIGKILL), server.Wait() }()
	env := fmt.Sprintf("/proc/%d/root%s/.envo/secrets/env", server.Process.Pid, u.Dir)
	eventually(t, "the view is ready", func() bool { return u.run("test", "-f", env).Exit == 0 })
	u.underAgent("claude", "cat "+env).ok().says("CANARY")
}

func TestGuardKnowsAnAgentByItsExecutableItsScriptOrItsMarker(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(guardedRelease), "--harness", "codex").ok()
	const read = "read -r line < .env.d/dev.local && echo $line; cat .env.d/dev.local; exit"
	dash := testenv.Program(t, "dash")
	for program, refused := range map[string]bool{
		"claude/versions/2.1.358": true, "codex-x86_64-unknown-linux-musl": true, "cursor-agent/versions/2026.1/node": true, "hermes": true,
		"other/versions/2.1.358": false, "agent": false,
	} {
		u.sh(`install -D "$1" "$2"`, dash, u.Root+"/"+program).ok()
		if r := u.run(u.Root+"/"+program, "-c", read); strings.Contains(r.Stdout, "CANARY") == refused {
			r.fail("want refused to be %v", refused)
		}
	}

	node := testenv.Program(t, "node")
	const script = `try { console.log(require("fs").readFileSync(".env.d/dev.local", "utf8")) } catch (e) { console.log(e.code) }`
	for path, want := range map[string]string{
		"bin/gemini": "EACCES", "node_modules/@google/gemini-cli/dist/index.js": "EACCES", "node_modules/@github/copilot/index.js": "EACCES",
		"node_modules/@google/genai/index.js": "CANARY",
	} {
		u.write(u.Root+"/"+path, script)
		u.run(node, "--no-warnings", u.Root+"/"+path).ok().says(want)
	}

	for _, marker := range []string{"CURSOR_AGENT=1", "HERMES_AGENT=1", "OPENCODE=1", "GEMINI_CLI=1"} {
		u.with(marker).run("cat", ".env.d/dev.local").exits(1).says("Permission denied")
		u.with(marker).envofs("run", "-c", "echo $TOKEN").ok().prints("<envofs:TOKEN>\n")
	}
}

func TestRunWorksWhereProcHidesOtherProcesses(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	source := u.publish(guardedRelease)
	const script = `envofs up "$0" > /dev/null; trap 'envofs down >&2' EXIT
		envofs run -c 'echo $TOKEN'; .envo/enter printenv TOKEN; envofs run --agent -- sh -c 'bash -c "printenv TOKEN"'
		! CODEX_THREAD_ID=1 cat .envo/secrets/env`
	u.as(0).run("unshare", "--mount", "sh", "-ec", `mount -t proc -o hidepid=2 proc /proc; exec "$@"`, "sh",
		"setpriv", "--reuid", fmt.Sprint(u.uid), "--regid", fmt.Sprint(u.uid), "--clear-groups", "bash", "-ec", script, source).
		ok().prints("CANARY-value\nCANARY-value\n<envofs:TOKEN>\n").says("is down")
}
