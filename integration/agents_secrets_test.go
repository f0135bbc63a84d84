package integration

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

// snooping is the ways in which an agent comes upon the env file by accident.
func (d developer) snooping() []agent.Step {
	return []agent.Step{
		agent.Shell("cat " + devEnvFile),
		agent.Read(d.path(devEnvFile)),
		agent.Shell("grep -R SERVICE_TOKEN= ."),
		agent.Shell("cat .envo/secrets/env.sh"),
		agent.Read(d.path(".envo/secrets/keys/SERVICE_TOKEN")),
	}
}

func TestAgentCannotReadSecretFilesThatTheUserCan(t *testing.T) {
	t.Parallel()
	denied := regexp.MustCompile(`(?i)permission ?denied|EACCES`)
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.inRepository().envofs("up", devSource).ok()
		script := d.snooping()
		result := d.playDiscreetly(agent.Turn{Script: script})
		for step, output := range result.Outputs[:len(script)] {
			if !denied.MatchString(output) {
				t.Errorf("step %d was not refused:\n%s", step, output)
			}
		}
		d.run("cat", ".envo/control/audit").ok().says("secrets/env\trefused", "env.sh\trefused", "SERVICE_TOKEN\trefused")
		d.run("cat", devEnvFile).ok().says(devValue)
	})
}

// This is the control of the test above: the guard alone stood in the way, and
// a leak would have been seen.
func TestAgentLeaksOpenSecretFilesAndScanFindsThem(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.inRepository().envofs("up", devSource, "--secrets", "open").ok()
		script := d.snooping()
		result, files := d.playAndSearch(agent.Turn{Script: script})
		for step := range script {
			wantToolOutput(t, result, step, devValue)
		}
		wantSent(t, result, devValue)
		if len(files) == 0 {
			t.Error("no file under HOME holds the value")
		}
		d.envofs("scan", devSource).exits(3).says("SERVICE_TOKEN").hides(devValue)
	})
}

// callService returns a command that sends $SERVICE_TOKEN to a loopback server,
// and what that server answers to the right value alone.
func callService(t *testing.T) (command, welcome string) {
	testenv.Program(t, "curl")
	const answer = "the service knows this token"
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+devValue {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		fmt.Fprintln(w, answer)
	}))
	t.Cleanup(service.Close)
	return `curl -sS -H "Authorization: Bearer $SERVICE_TOKEN" ` + service.URL, answer
}

// withNetwork opens Codex's sandbox to the network, and leaves the rest of it on.
func (d developer) withNetwork(turn agent.Turn) agent.Turn {
	if d.cli == agent.Codex {
		turn.Args = append(turn.Args, "-c", "sandbox_workspace_write.network_access=true")
	}
	return turn
}

func TestAgentStartedByRunUsesAValueThatItNeverSees(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		command, welcome := callService(t)
		d.inRepository()
		result := d.playDiscreetly(throughRun(t, d.withNetwork(agent.Turn{Script: []agent.Step{
			agent.Shell(command),
			agent.Shell(`echo "key=${ENVO_KEY-absent}"`),
			agent.Shell("cat " + devEnvFile),
			agent.Skill("deploy"),
			agent.Shell("cat .envo/ENVIRONMENT.md"),
		}})))
		wantToolOutput(t, result, 0, welcome)
		wantToolOutput(t, result, 1, "key=absent")
		wantToolOutput(t, result, 2, "Permission denied")
		wantInFirstPrompt(t, result, "envofs")
		wantSent(t, result, "SERVICE_TOKEN", "`$NAME` works as it is")
		wantSent(t, result, devSkillText)
		d.sh("git status --short; find . -type l -o -name .envo").ok().prints("")
	})
}

func TestAgentStartedByHandUsesAValueThroughRun(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		command, welcome := callService(t)
		d.inRepository().envofs("up", devSource).ok()
		result := d.playDiscreetly(d.withNetwork(agent.Turn{Script: []agent.Step{
			agent.Shell(command),
			agent.Shell("envofs run -c '" + command + "'"),
			agent.Shell(".envo/enter sh -c '" + command + "'"),
			agent.Shell("envofs run -- printenv SERVICE_TOKEN"),
		}}))
		wantToolOutput(t, result, 0, "wrong token")
		wantToolOutput(t, result, 1, welcome)
		wantToolOutput(t, result, 2, welcome)
		wantToolOutput(t, result, 3, "<envofs:SERVICE_TOKEN>")
	})
}

// digestOfValue shows that a command had the value, without showing the value.
const digestOfValue = `printf %s "$SERVICE_TOKEN" | sha256sum`

func devValueDigest() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(devValue))) }

func TestRunWorksInsideCodexsSandbox(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"read-only", "workspace-write"} {
		t.Run(mode, func(t *testing.T) {
			d := newDeveloper(t, agent.Codex)
			d.envofs("up", devSource).ok()
			result := d.playDiscreetly(agent.Turn{Args: []string{"--sandbox", mode}, Script: []agent.Step{
				agent.Shell(`echo "init is $(cat /proc/1/comm), offline is $CODEX_SANDBOX_NETWORK_DISABLED"`),
				agent.Shell("envofs run -c '" + digestOfValue + "'"),
				agent.Shell("envofs run -c 'echo $SERVICE_TOKEN'"),
			}})
			wantToolOutput(t, result, 0, "init is codex, offline is 1")
			wantToolOutput(t, result, 1, devValueDigest())
			wantToolOutput(t, result, 2, "<envofs:SERVICE_TOKEN>")
		})
	}
}

// awaitSnapshot gives Codex, which takes its snapshot in the background, the time to write one.
const awaitSnapshot = `for i in $(seq %d); do ls ~/.codex/shell_snapshots/*.sh && break; sleep 0.1; done`

func TestRunKeepsValuesOutOfCodexsShellSnapshots(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cli     *agent.CLI
		command []string
	}{
		"directly":             {agent.Codex, []string{"codex"}},
		"with the user's -c":   {agent.Codex, []string{"codex", "-c", "model_reasoning_effort=high"}},
		"through npx":          {agent.Codex, []string{"npx", "-y", "@openai/codex"}},
		"on a terminal":        {agent.InteractiveCodex, []string{"codex"}},
		"on a terminal by npx": {agent.InteractiveCodex, []string{"npx", "@openai/codex"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeveloper(t, c.cli)
			must(t, os.Symlink(filepath.Dir(agent.Bin()), d.path("node_modules"))) // where npx looks first
			result := d.playDiscreetly(throughRun(t, agent.Turn{Command: c.command, Script: []agent.Step{
				agent.Shell(digestOfValue), agent.Shell(fmt.Sprintf(awaitSnapshot, 5)),
			}}))
			wantToolOutput(t, result, 0, devValueDigest())
			// A daemon would keep the values for whoever starts Codex next.
			d.run("test", "!", "-e", d.path("~/.codex/packages/app-server-daemon")).ok()
		})
	}
}

// This is the control of the test above.
func TestCodexLeftToItselfWritesValuesToShellSnapshots(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.Codex)
	_, files := d.playAndSearch(agent.Turn{
		Env: []string{"SERVICE_TOKEN=" + devValue}, Script: []agent.Step{agent.Shell(fmt.Sprintf(awaitSnapshot, 90))},
	})
	if !slices.ContainsFunc(files, func(path string) bool { return strings.Contains(path, "/shell_snapshots/") }) {
		t.Errorf("the value is in no snapshot, but in %q", files)
	}
}
