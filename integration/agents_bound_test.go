package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

const (
	modelHost     = "model.test"
	boundModelKey = "sk-proj-Tg6bY2nM8kJ4hV0cX7zL3pQw"
)

// boundTurn binds the developer's model key and BOUND_KEY, and returns a turn
// whose model is at modelHost.
func (d developer) boundTurn(hosts *madeUpHosts, script ...agent.Step) agent.Turn {
	testenv.Program(d.t, "curl")
	modelKey := map[*agent.CLI]string{agent.ClaudeCode: "ANTHROPIC_API_KEY", agent.Codex: "CODEX_API_KEY"}[d.cli]
	d.piping(fmt.Sprintf("BOUND_KEY=%s\n%s=%s\n", boundValue, modelKey, boundModelKey)).
		envofs("pack", devSource, "--from-env", "-", "--bind", "BOUND_KEY="+boundHost, "--bind", modelKey+"="+modelHost).ok()
	model := agent.NewModel(d.t)
	onLoopback, err := url.Parse(model.URL)
	must(d.t, err)
	hosts.Routes.Handle(modelHost+"/", httputil.NewSingleHostReverseProxy(onLoopback))
	model.URL = "https://" + modelHost
	return throughRun(d.t, agent.Turn{Model: model, NoAPIKey: true, Env: hosts.Env(), Script: script})
}

func TestAgentWorksWithItsModelKeyBoundAndNeverHasAValue(t *testing.T) {
	t.Parallel()
	for _, cli := range []*agent.CLI{agent.ClaudeCode, agent.Codex} {
		t.Run(cli.Harness, func(t *testing.T) {
			t.Parallel()
			d, hosts := newDeveloper(t, cli), newMadeUpHosts(t)
			// This runs while the agent, its shell and curl all wait for the answer.
			holders := make(chan map[string][]string, 1)
			hosts.Routes.HandleFunc(boundHost+"/search", func(http.ResponseWriter, *http.Request) {
				holders <- d.processesHolding(boundValue, boundModelKey, "envofsStandIn")
			})
			result := d.play(d.withNetwork(d.boundTurn(hosts,
				agent.Shell(callBound+"; "+strings.Replace(callBound, "check", "echo", 1)+"; "+strings.Replace(callBound, "check", "search", 1)))))

			wantToolOutput(t, result, 0, "accepted", "X-Key: sk_live_envofsStandIn")
			for _, request := range result.Requests {
				if request.IsPrompt() && request.Token() != boundModelKey || request.Contains(boundValue) || bytes.Contains(request.Body, []byte(boundModelKey)) {
					t.Errorf("%s has the wrong token, or a value in its text", request.Path)
				}
			}
			if t.Failed() {
				return
			}
			found := <-holders
			for _, value := range []string{boundValue, boundModelKey} {
				if !slices.Equal(found[value], []string{"envofs _broker"}) {
					t.Errorf("want only the broker to hold a value, not %q", found[value])
				}
				if files := filesHolding(d.Home, value); len(files) > 0 {
					t.Errorf("a value is in %q", files)
				}
			}
			for _, program := range []string{cli.Program, "curl"} {
				if !slices.ContainsFunc(found["envofsStandIn"], func(name string) bool { return strings.HasPrefix(name, program) }) {
					t.Errorf("the search missed %s; it found stand-ins in %q", program, found["envofsStandIn"])
				}
			}
		})
	}
}

func TestAgentsSandboxPassesOnlyItsAllowedHostsToTheBroker(t *testing.T) {
	t.Parallel()
	for cli, args := range map[*agent.CLI][]string{
		agent.ClaudeCode: {"--settings", `{"sandbox":{"enabled":true,"network":{"allowedDomains":["` + boundHost + `"]}}}`},
		agent.Codex: {
			"-c", "features.network_proxy.enabled=true", "-c", `features.network_proxy.domains={"` + boundHost + `"="allow"}`,
			"-c", "features.network_proxy.allow_local_binding=true", // or it refuses a name that does not resolve
		},
	} {
		t.Run(cli.Harness, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, "socat") // for Claude Code's sandbox
			d, hosts := newDeveloper(t, cli), newMadeUpHosts(t)
			turn := d.boundTurn(hosts, agent.Shell(callBound), agent.Shell("curl -sS https://"+modelHost+"/forbidden"))
			turn.Args = args
			wantToolOutput(t, d.play(d.withNetwork(turn)), 0, "accepted")
			if strings.Contains(hosts.seenBy(modelHost), "GET /forbidden") {
				t.Error("the broker gave a way round the sandbox's list of hosts")
			}
		})
	}
}

// processesHolding searches the memory, and so the environment, of the user's
// processes. It returns the names of those that hold each text.
func (u *user) processesHolding(texts ...string) map[string][]string {
	found := map[string][]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		environ, _ := os.ReadFile(dir + "/environ")
		if !slices.Contains(strings.Split(string(environ), "\x00"), "HOME="+u.Home) {
			continue
		}
		comm, _ := os.ReadFile(dir + "/comm")
		cmdline, _ := os.ReadFile(dir + "/cmdline")
		name := strings.TrimSpace(string(comm))
		if words := strings.Split(string(cmdline), "\x00"); name == "envofs" && len(words) > 1 {
			name += " " + words[1]
		}
		memory := writtenMemory(dir)
		for _, text := range texts {
			if bytes.Contains(memory, []byte(text)) {
				found[text] = append(found[text], name)
			}
		}
	}
	return found
}

// writtenMemory returns the writable pages that a process has touched. A
// JavaScript engine reserves far more than could be read.
func writtenMemory(procDir string) (all []byte) {
	memory, _ := os.Open(procDir + "/mem")
	defer memory.Close()
	pagemap, _ := os.Open(procDir + "/pagemap")
	defer pagemap.Close()
	maps, _ := os.ReadFile(procDir + "/maps")
	const entrySize, presentOrSwapped = 8, 3 << 62
	pageSize := int64(os.Getpagesize())
	entries, page := make([]byte, entrySize<<14), make([]byte, pageSize)
	for mapping := range strings.Lines(string(maps)) {
		var at, end int64
		var permissions string
		if _, _ = fmt.Sscanf(mapping, "%x-%x %s", &at, &end, &permissions); !strings.HasPrefix(permissions, "rw") {
			continue
		}
		for at < end {
			n, _ := pagemap.ReadAt(entries[:min(int64(len(entries)), (end-at)/pageSize*entrySize)], at/pageSize*entrySize)
			if n == 0 { // the process has ended
				return all
			}
			for entry := range slices.Chunk(entries[:n], entrySize) {
				if binary.NativeEndian.Uint64(entry)&presentOrSwapped != 0 {
					read, _ := memory.ReadAt(page, at)
					all = append(all, page[:read]...)
				}
				at += pageSize
			}
		}
	}
	return all
}
