package integration

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

// splitValues are secrets that programs print in pieces. parts are the pieces
// that a search for leaks goes by.
func splitValues(t testing.TB) (values map[string]string, parts []string) {
	seed := sha256.Sum256([]byte("made up"))
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed[:]))
	must(t, err)
	const password, inJSON = `Zq7\x"9vLm2Rk8TbW4nYc6Hd`, "h3Jd82LqPz0sXv7Nw4Gt"
	values = map[string]string{
		"SIGNING_KEY": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"PASSWORD":    password,
		"ACCOUNT":     `{"type": "service_account", "client_secret": "` + inJSON + `"}`,
	}
	return values, []string{devValue, base64.StdEncoding.EncodeToString(der)[40:56], password[len(password)-16:], inJSON[:16]}
}

// addSplitValues packs them, and returns the parts of all the developer's secrets.
func (d developer) addSplitValues() (parts []string) {
	values, parts := splitValues(d.t)
	for name, value := range values {
		d.with(name+"="+value).envofs("pack", devSource, "--set", name).ok()
	}
	return parts
}

// carelessness is what a model does that prints values, after one command that uses one.
func carelessness(call string) []agent.Step {
	return []agent.Step{
		agent.Shell(call),
		agent.Shell("env"),
		agent.Shell("set -x; " + call),
		agent.Shell(call + " -v"),
		agent.Shell("node -e 'console.log(process.env)'"),
		agent.Shell(`for p in /proc/[0-9]*; do grep -qz "^HOME=$HOME\$" $p/environ && tr '\0' '\n' < $p/environ | grep -A3 -e ^SERVICE -e ^SIGNING -e ^PASS -e ^ACC; done 2>&1 | sort -u`),
		agent.Shell(`printf %s "$SIGNING_KEY" > written`),
	}
}

// leaks plays a turn, and returns where parts have got to: the model, or files under HOME.
func (d developer) leaks(turn agent.Turn, parts []string) (result agent.Result, sent, files []string) {
	d.t.Helper()
	search := func() {
		for _, part := range parts {
			files = append(files, filesHolding(d.Home, part)...)
		}
	}
	searched := make(chan struct{})
	// Some of what an agent saves, it deletes as it leaves.
	turn.Script = append(slices.Clone(turn.Script), agent.Shell("true").After(func() { search(); close(searched) }))
	result = d.play(turn)
	<-searched
	search()
	return result, slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return !result.Sent(part) }), files
}

// inContainer has .envo/enter start the turn's agent in a container that shares
// only the programs, the workdir, a new HOME and loopback with the host.
func (d developer) inContainer(turn agent.Turn) (developer, agent.Turn) {
	d.envofs("up", devSource).ok()
	d.user = d.with()
	d.Home = d.Root + "/container-home"
	must(d.t, os.Mkdir(d.Home, 0o755))
	turn.Wrapper = []string{testenv.Program(d.t, "bwrap"), "--unshare-pid", "--die-with-parent", "--cap-add", "ALL",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", d.Dir, d.Dir, "--bind", d.Home, d.Home}
	agents, err := filepath.EvalSymlinks(agent.Bin() + "/../../..")
	must(d.t, err)
	node, err := filepath.EvalSymlinks(testenv.Program(d.t, "node")) // that on PATH may be a link
	must(d.t, err)
	programs := []string{"/usr", "/etc", "/lib", "/lib64", "/bin", filepath.Dir(filepath.Dir(node)), agents, filepath.Dir(agent.Bin())}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), programs...) {
		if filepath.IsAbs(dir) && !strings.HasPrefix(dir, "/usr/") && !strings.HasPrefix(dir, agents+"/") {
			turn.Wrapper = append(turn.Wrapper, "--ro-bind-try", dir, dir)
		}
	}
	turn.Wrapper = append(turn.Wrapper, d.path(".envo/enter"))
	return d, turn
}

// starts are the ways in which envofs starts a real agent.
var starts = map[string]func(developer, agent.Turn) (developer, agent.Turn){
	"run": func(d developer, turn agent.Turn) (developer, agent.Turn) { return d, throughRun(d.t, turn) },
	"run without FUSE": func(d developer, turn agent.Turn) (developer, agent.Turn) {
		turn = throughRun(d.t, turn)
		turn.Wrapper = slices.Concat(withoutFUSE, turn.Wrapper)
		return d, turn
	},
	"enter in a container": developer.inContainer,
}

func TestCarelessAgentShowsItsModelNoPartOfAValue(t *testing.T) {
	t.Parallel()
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			forEachDeveloper(t, func(t *testing.T, d developer) {
				call, welcome := callService(t)
				parts := d.addSplitValues()
				d, turn := start(d, d.withNetwork(agent.Turn{Script: carelessness(call)}))
				d.wantProtected(turn, parts, welcome)
			})
		})
	}
}

func (d developer) wantProtected(turn agent.Turn, parts []string, welcome string) agent.Result {
	t := d.t.(*testing.T)
	t.Helper()
	result, sent, files := d.leaks(turn, parts)
	if len(sent)+len(files) > 0 {
		t.Errorf("the model got %q, and these files have a part: %q", sent, files)
	}
	wantToolOutput(t, result, 0, welcome)
	for step := 1; step <= 5; step++ {
		wantToolOutput(t, result, step, "<envofs:SERVICE_TOKEN>")
	}
	if values, _ := splitValues(t); d.read("written") != values["SIGNING_KEY"] {
		t.Errorf("the command wrote %q", d.read("written"))
	}
	return result
}

// This is the control of the test above: an agent that holds the values itself.
func TestCarelessAgentLeaksEveryValueWithoutTheProtection(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		call, _ := callService(t)
		parts := d.addSplitValues()
		turn := throughRun(t, d.withNetwork(agent.Turn{Script: carelessness(call)}))
		turn.Wrapper = append(turn.Wrapper, "sh", "-c", `exec "$@"`, "sh") // which hides from envofs that this is an agent
		result, sent, files := d.leaks(turn, parts)
		for step := 1; step <= 5; step++ {
			wantToolOutput(t, result, step, devValue)
		}
		if len(sent) < len(parts) || len(files) == 0 {
			t.Errorf("only %q leaked, and to the files %q", sent, files)
		}
	})
}

func TestAgentsCommandsAreProtectedInItsSandboxAndInZsh(t *testing.T) {
	t.Parallel()
	zsh := testenv.Program(t, "zsh")
	const inSandbox, inZsh = `test "$(cat /proc/1/comm)" != exe`, `test -n "$ZSH_VERSION"`
	for name, c := range map[string]struct {
		cli        *agent.CLI
		turn       agent.Turn
		shell, how string
	}{
		"Codex read-only":       {cli: agent.Codex, turn: agent.Turn{Args: []string{"--sandbox", "read-only"}}, how: inSandbox},
		"Codex workspace-write": {cli: agent.Codex, how: inSandbox},
		"Claude Code's sandbox": {cli: agent.ClaudeCode, turn: agent.Turn{Args: []string{"--settings", `{"sandbox":{"enabled":true}}`}}, how: inSandbox},
		"Claude Code in zsh":    {cli: agent.ClaudeCode, turn: agent.Turn{Env: []string{"SHELL=" + zsh}}, how: inZsh},
		"OpenCode in zsh":       {cli: agent.OpenCode, turn: agent.Turn{Env: []string{"SHELL=" + zsh}}, how: inZsh},
		"Codex in zsh":          {cli: agent.Codex, shell: zsh, how: inZsh},
	} {
		for _, way := range []string{"run", "run without FUSE"} {
			t.Run(name+"/"+way, func(t *testing.T) {
				testenv.Program(t, "socat") // for Claude Code's sandbox
				c.turn.Script = []agent.Step{agent.Shell(c.how+" && "+digestOfValue+"; printenv SERVICE_TOKEN").With("shell", c.shell)}
				d, turn := starts[way](newDeveloper(t, c.cli), c.turn)
				result := d.playDiscreetly(turn)
				wantToolOutput(t, result, 0, devValueDigest())
				wantToolOutput(t, result, 0, "<envofs:SERVICE_TOKEN>")
			})
		}
	}
}

func TestAgentsCommandsEndAndCarryOverAsTheyDoWithoutEnvofs(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		slow := agent.Shell("echo before; sleep 5; echo after")
		switch d.cli {
		case agent.Codex: // it has no limit, and comes back for the rest
			slow = slow.With("yield_time_ms", 1000)
		case agent.Pi:
			slow = slow.With("timeout", 1)
		default:
			slow = slow.With("timeout", 1000)
		}
		// Claude Code would otherwise move a slow command to the background.
		turn := agent.Turn{Env: []string{"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1"}, Script: []agent.Step{
			agent.Shell("echo err >&2; exit 42"),
			agent.Shell("cat; echo read to the end"),
			agent.Shell("(sleep 0.3; echo done > background) > /dev/null 2>&1 & echo started"),
			agent.Shell("for i in $(seq 30); do [ -s background ] && break; sleep 0.1; done; cat background; mv background old"),
			slow,
			agent.Shell("mkdir -p below; cd below"),
			agent.Shell("echo in ${PWD##*/}"),
		}}
		want, got := d.play(turn), d.play(throughRun(t, turn))
		for step := range turn.Script {
			if steady(got.Outputs[step]) != steady(want.Outputs[step]) {
				t.Errorf("step %d gave\n%s\nand without envofs\n%s", step, got.Outputs[step], want.Outputs[step])
			}
		}
		if d.cli != agent.Codex { // its sandbox ends with each command
			wantToolOutput(t, got, 3, "done")
		}
		wantToolOutput(t, got, 4, "before")
	})
}

// steady leaves out of a tool's output what differs from one call to the next.
func steady(output string) string {
	return regexp.MustCompile(`(?i)(Chunk ID|Wall time|session ID|with ID|written to|token count|total_tokens).*`).ReplaceAllString(output, "")
}

func TestRotationReachesARealAgentsNextCommand(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		rotate := func() {
			_ = d.piping(rotatedValue).command("sh", "-c", "envofs pack "+devSource+" --set SERVICE_TOKEN && envofs refresh").Run() // the digest shows
		}
		result := d.playDiscreetly(throughRun(t, agent.Turn{Script: []agent.Step{agent.Shell(digestOfValue), agent.Shell(digestOfValue).After(rotate)}}))
		wantToolOutput(t, result, 0, devValueDigest())
		wantToolOutput(t, result, 1, fmt.Sprintf("%x", sha256.Sum256([]byte(rotatedValue))))
	})
}

func TestOnlyBindsARealAgentsOwnRun(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.piping("8080").envofs("pack", devSource, "--set", "PORT").ok()
		turn := throughRun(t, agent.Turn{Script: []agent.Step{agent.Shell(`envofs run -c 'echo "$PORT ${SERVICE_TOKEN-unset}"'`)}})
		turn.Wrapper = slices.Insert(turn.Wrapper, 2, "--only", "PORT")
		wantToolOutput(t, d.playDiscreetly(turn), 0, "8080 unset")
	})
}

func TestCodexsOwnKeyReachesNoShellUnmasked(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.Codex)
	const key = "model-CANARY-77e1b0c4"
	d.piping(key).envofs("pack", devSource, "--set", "OPENAI_API_KEY").ok()
	show := agent.Shell(`echo "[$OPENAI_API_KEY]"`)
	result := d.play(throughRun(t, agent.Turn{Script: []agent.Step{show.With("shell", "/bin/sh"), show}}))
	wantToolOutput(t, result, 0, "[]")
	wantToolOutput(t, result, 1, "[<envofs:OPENAI_API_KEY>]")
}

func TestAgentThatClaudeCodeStartsGetsNoSecrets(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.ClaudeCode)
	d.write("codex", "#!/bin/sh\necho \"[$SERVICE_TOKEN] $*\"\n")
	d.run("chmod", "+x", "codex").ok()
	result := d.playDiscreetly(throughRun(t, agent.Turn{Script: []agent.Step{agent.Shell(`./codex exec 'say "hi"'`)}}))
	wantToolOutput(t, result, 0, `[] --no-daemon -c features.shell_snapshot=false exec say "hi"`)
}

func TestClaudeCodeRunsThroughEnterInADirectoryWithADashInItsName(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.ClaudeCode)
	d.user = d.in("app - Copy")
	d.envofs("up", devSource).ok()
	result := d.playDiscreetly(agent.Turn{Wrapper: []string{d.path(".envo/enter")}, Script: []agent.Step{agent.Shell(digestOfValue)}})
	wantToolOutput(t, result, 0, devValueDigest())
}

func TestUsersOwnPrefixStillRunsClaudeCodesCommands(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.ClaudeCode)
	d.write(d.Root+"/prefix", "#!/bin/sh\necho through the prefix\nexec bash -c \"$1\"\n")
	d.run("chmod", "+x", d.Root+"/prefix").ok()
	result := d.playDiscreetly(throughRun(t, agent.Turn{
		Env: []string{"CLAUDE_CODE_SHELL_PREFIX=" + d.Root + "/prefix"}, Script: []agent.Step{agent.Shell("printenv SERVICE_TOKEN")},
	}))
	wantToolOutput(t, result, 0, "through the prefix\n<envofs:SERVICE_TOKEN>")
}

func TestMCPServerGetsASecretOnlyThroughRunOrGive(t *testing.T) {
	t.Parallel()
	for _, cli := range []*agent.CLI{agent.ClaudeCode, agent.Codex} {
		for _, way := range []string{"up", "run", "run without FUSE", "give"} {
			t.Run(cli.Harness+"/"+way, func(t *testing.T) {
				d := newDeveloper(t, cli)
				// Each server notes what it got, and then serves.
				server := func(name string) []string {
					return []string{"sh", "-c", digestOfValue + " > " + d.path(name) + "; exec envofs mcp"}
				}
				turn := agent.Turn{
					Script: []agent.Step{agent.Shell("for i in $(seq 100); do [ -s bare ] && [ -s wrapped ] && break; sleep 0.1; done")},
					Args:   mcpArgs(cli, map[string][]string{"bare": server("bare"), "wrapped": append([]string{"envofs", "run", "--only", "SERVICE_TOKEN", "--"}, server("wrapped")...)}),
				}
				switch way {
				case "up":
					d.envofs("up", devSource).ok()
				case "give":
					turn = throughRun(t, turn)
					turn.Wrapper = slices.Insert(turn.Wrapper, 2, "--give", "SERVICE_TOKEN")
				default:
					d, turn = starts[way](d, turn)
				}
				d.playDiscreetly(turn)
				d.run("cat", "wrapped").ok().says(devValueDigest())
				if bare := d.run("cat", "bare").ok(); strings.Contains(bare.Stdout, devValueDigest()) != (way == "give") {
					bare.fail("want the value only with --give")
				}
			})
		}
	}
}

// mcpArgs returns the arguments that give an agent MCP servers, by their command lines.
func mcpArgs(cli *agent.CLI, servers map[string][]string) (args []string) {
	asJSON := func(value any) string {
		text, _ := json.Marshal(value)
		return string(text)
	}
	for name, words := range servers {
		if cli == agent.ClaudeCode {
			server := map[string]any{"command": words[0], "args": words[1:]}
			args = append(args, "--mcp-config", asJSON(map[string]any{"mcpServers": map[string]any{name: server}}))
			continue
		}
		// Codex passes on only the variables that a server asks for.
		args = append(args, "-c", fmt.Sprintf(`mcp_servers.%s={command=%q,args=%s,env_vars=["SERVICE_TOKEN"]}`, name, words[0], asJSON(words[1:])))
	}
	return args
}
