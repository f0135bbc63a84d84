package integration

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/integration/agent"
)

// What the pack of a developer holds.
const (
	devSource    = "acme/dev"
	devValue     = "service-CANARY-5d1e0b77"
	devSkillText = "Deploy on Tuesdays only."
	devEnvFile   = ".env.d/dev.local"
)

// A developer is a user who has packed devSource for one agent.
type developer struct {
	*user
	cli *agent.CLI
}

func newDeveloper(t *testing.T, cli *agent.CLI) developer {
	t.Helper()
	if testing.Short() {
		t.Skip("the agents take seconds to start")
	}
	cli.Require(t)
	u := newUser(t)
	// Codex runs commands in a login shell, where /etc/profile may reset PATH.
	u.write("~/.profile", "PATH="+binDir+":$PATH\n")
	u.write(u.Root+"/deploy/SKILL.md", "---\nname: deploy\ndescription: Ship a release.\n---\n\n"+devSkillText+"\n")
	u.piping("SERVICE_TOKEN="+devValue+"\n").
		envofs("pack", devSource, "--from-env", "-", "--skill", u.Root+"/deploy", "--harness", cli.Harness).ok()
	return developer{u, cli}
}

func forEachDeveloper(t *testing.T, test func(*testing.T, developer)) {
	for _, cli := range agent.All {
		t.Run(cli.Harness, func(t *testing.T) { test(t, newDeveloper(t, cli)) })
	}
}

// play runs a turn of the developer's agent, which has no key, in their workdir.
func (d developer) play(turn agent.Turn) agent.Result {
	d.t.Helper()
	turn.Dir, turn.Home = d.Dir, d.Home
	turn.Env = append(turn.Env, "PATH="+agent.Bin()+":"+binDir+":"+os.Getenv("PATH"))
	return d.cli.Run(d.t, turn)
}

// throughRun has `envofs run` start the turn's agent.
func throughRun(t testing.TB, turn agent.Turn) agent.Turn {
	turn.Wrapper = []string{"envofs", "run", devSource, "--"}
	turn.Env = append(turn.Env, "ENVO_KEY="+fixtureKeyText(t))
	return turn
}

// playAndSearch also returns the files under HOME that held devValue, while the
// agent was still running or after it: Codex deletes its snapshots as it leaves.
func (d developer) playAndSearch(turn agent.Turn) (result agent.Result, files []string) {
	d.t.Helper()
	running := make(chan []string, 1)
	last := agent.Shell("true").After(func() { running <- filesHolding(d.Home, devValue) })
	turn.Script = append(slices.Clone(turn.Script), last)
	result = d.play(turn)
	return result, append(<-running, filesHolding(d.Home, devValue)...)
}

// playDiscreetly fails the test if devValue reaches the model, the terminal or a file under HOME.
func (d developer) playDiscreetly(turn agent.Turn) agent.Result {
	d.t.Helper()
	result, files := d.playAndSearch(turn)
	if result.Sent(devValue) || strings.Contains(result.Console, devValue) {
		d.t.Errorf("the value reached the model or the terminal: %q", result.Outputs)
	}
	if len(files) > 0 {
		d.t.Errorf("the value is in %q", files)
	}
	return result
}

// filesHolding searches the regular files below dir. They may come and go meanwhile.
func filesHolding(dir, text string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				files = append(files, path)
			}
		}
		return nil
	})
	return files
}

func wantToolOutput(t testing.TB, result agent.Result, step int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Outputs[step], text) {
			t.Errorf("want %q in the output of step %d:\n%s", text, step, result.Outputs[step])
		}
	}
}

// wantInFirstPrompt checks what the agent tells the model before any tool call.
func wantInFirstPrompt(t testing.TB, result agent.Result, texts ...string) {
	t.Helper()
	first := result.Requests[slices.IndexFunc(result.Requests, agent.Request.IsPrompt)]
	for _, text := range texts {
		if !first.Contains(text) {
			t.Errorf("want %q in the first prompt", text)
		}
	}
}

func wantSent(t testing.TB, result agent.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !result.Sent(text) {
			t.Errorf("the model did not receive %q; the tools gave %q", text, result.Outputs)
		}
	}
}

// howToUseASecret is what an agent must learn from the context.
var howToUseASecret = []string{"SERVICE_TOKEN", "envofs run -c '"}

func TestAgentReceivesSkillAndContextAfterUp(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.inRepository().envofs("up", devSource).ok()
		result := d.playDiscreetly(agent.Turn{Script: append(d.learningSteps(), agent.Skill("deploy"))})
		d.wantToLearnOfTheEnvironment(result)
		wantSent(t, result, howToUseASecret...)
		wantSent(t, result, devSkillText)
	})
}

func TestAgentLearnsOfTheEnvironmentBesideTheUsersOwnContextFile(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		const ownContext, ownSkill = "Indent with tabs.", "Review every line."
		h, _ := harness.Named(d.cli.Harness)
		d.write(h.ContextFile, ownContext+"\n")
		d.write(h.SkillsDir+"/review/SKILL.md", "---\nname: review\ndescription: Review a change.\n---\n\n"+ownSkill+"\n")
		d.inRepository().envofs("up", devSource).ok()

		script, unasked := []agent.Step{agent.Skill("deploy"), agent.Skill("review")}, howToUseASecret
		if h.RulesFile == "" {
			script, unasked = append(script, agent.Skill(noticeSkill)), []string{noticeSkill}
		}
		result := d.playDiscreetly(agent.Turn{Script: script})
		wantInFirstPrompt(t, result, ownContext)
		wantInFirstPrompt(t, result, unasked...)
		wantSent(t, result, devSkillText, ownSkill)
		wantSent(t, result, howToUseASecret...)
	})
}

func TestAgentReceivesSkillAndContextInsideAMount(t *testing.T) {
	t.Parallel()
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.user = d.mount(devSource)
		result := d.playDiscreetly(agent.Turn{Script: []agent.Step{agent.Skill("deploy")}})
		wantInFirstPrompt(t, result, howToUseASecret...)
		wantSent(t, result, devSkillText)
	})
}

func TestOpenCodesSnapshotsLeaveTheViewOut(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.OpenCode)
	d.inRepository().envofs("up", devSource).ok()
	d.play(agent.Turn{Script: []agent.Step{agent.Shell("echo text > made-by-the-agent")}})
	d.sh("git --git-dir ~/.local/share/opencode/snapshot/*/* ls-files").ok().
		says("made-by-the-agent").hides(".envo", ".env.d", "deploy")
}
