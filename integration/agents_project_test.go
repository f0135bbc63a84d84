package integration

import (
	"strings"
	"testing"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/integration/agent"
	"github.com/envofs/envofs/internal/testenv"
)

// wantToLearnOfTheEnvironment checks a turn that played learningSteps.
func (d developer) wantToLearnOfTheEnvironment(result agent.Result) {
	d.t.Helper()
	if d.cli == agent.Codex { // it shows the model only a skill's name
		wantInFirstPrompt(d.t, result, noticeSkill)
	} else {
		wantInFirstPrompt(d.t, result, "SERVICE_TOKEN", "$NAME")
	}
	wantSent(d.t, result, "# Environment `acme/dev`", "SERVICE_TOKEN")
}

func (d developer) learningSteps() []agent.Step {
	if h, _ := harness.Named(d.cli.Harness); h.RulesFile != "" {
		return nil
	}
	return []agent.Step{agent.Skill(noticeSkill)}
}

func TestAgentKeepsTheProjectsInstructionsAndLearnsOfTheEnvironment(t *testing.T) {
	t.Parallel()
	instructions := map[string]string{"AGENTS.md": "Indent with tabs.", "CLAUDE.md": "Name things in Latin."}
	for name, files := range map[string][]string{"AGENTS": {"AGENTS.md"}, "CLAUDE": {"CLAUDE.md"}, "both": {"AGENTS.md", "CLAUDE.md"}, "neither": nil} {
		t.Run(name, func(t *testing.T) {
			forEachDeveloper(t, func(t *testing.T, d developer) {
				for _, file := range files {
					d.write(file, instructions[file]+"\n")
				}
				d.inRepository()
				var known []string
				if len(files) > 0 {
					before := d.play(agent.Turn{})
					for _, text := range instructions {
						if before.Sent(text) {
							known = append(known, text)
						}
					}
					if len(known) == 0 && (d.cli != agent.Codex || name != "CLAUDE") { // Codex reads only AGENTS.md
						t.Fatal("the agent reads none of the project's instructions, so this shows nothing")
					}
				}

				turn := agent.Turn{Script: append(d.learningSteps(), agent.Shell(`echo "changes: [$(git status --porcelain)]"`))}
				check := func(result agent.Result) {
					t.Helper()
					wantInFirstPrompt(t, result, known...)
					d.wantToLearnOfTheEnvironment(result)
					wantToolOutput(t, result, len(turn.Script)-1, "changes: []")
				}
				check(d.play(throughRun(t, turn)))
				d.envofs("up", devSource).ok()
				check(d.play(turn))
			})
		})
	}
}

func TestAgentSearchesInsideASkill(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "rg")
	forEachDeveloper(t, func(t *testing.T, d developer) {
		d.write(d.Root+"/deploy/references/regions.md", "Start with Zanzibar.\n")
		d.envofs("pack", devSource, "--skill", d.Root+"/deploy").ok()
		d.inRepository().envofs("up", devSource).ok()
		h, _ := harness.Named(d.cli.Harness)
		result := d.play(agent.Turn{Args: d.cli.SearchArgs(), Script: []agent.Step{
			d.cli.Search("Zanzibar", d.path(h.SkillsDir+"/deploy")),
			d.cli.Search("Zanzibar", d.path(h.SkillsDir+"/deploy/references")),
			d.cli.Search("Zanzibar", d.path(".envo/skills")),
			agent.Skill("deploy"),
		}})
		for step := range 3 {
			wantToolOutput(t, result, step, "regions.md")
		}
		if d.cli == agent.OpenCode { // it lists a skill's files as it loads it
			wantToolOutput(t, result, 3, "regions.md")
		}
	})
}

func TestClaudeCodeWritesItsOwnContextFileAfterUp(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, agent.ClaudeCode)
	d.inRepository().envofs("up", devSource).ok()
	d.play(agent.Turn{Args: []string{"--permission-mode", "acceptEdits"}, Script: []agent.Step{agent.Write(d.path("CLAUDE.md"), "Indent with tabs.")}})
	d.sh(`cat CLAUDE.md; git status --porcelain`).prints("Indent with tabs.?? CLAUDE.md\n")
}

func TestDenyRuleThatCoversTheMountIsNamedWithOneThatWorks(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap")
	testenv.Program(t, "socat")
	d := newDeveloper(t, agent.ClaudeCode)
	deny := func(rules ...string) {
		d.write(".claude/settings.json", `{"sandbox": {"enabled": true}, "permissions": {"deny": ["`+strings.Join(rules, `", "`)+`"]}}`)
	}
	turn := agent.Turn{Script: []agent.Step{
		agent.Read(d.path(".claude/skills/deploy/SKILL.md")),
		agent.Shell(`envofs run -c 'echo "length ${#SERVICE_TOKEN}"'`),
		agent.Shell("envofs status ."),
		agent.Shell("envofs down"),
	}}

	deny("Read(**/.env*)")
	advice := []string{"the deny rule Read(**/.env*) in .claude/settings.json", "replace it with Read(**/.env) and Read(**/.env.*)"}
	d.inRepository().envofs("up", devSource).ok().says(advice...)
	d.envofs("doctor").says(advice...)
	result := d.play(turn)
	for step := 1; step <= 3; step++ {
		wantToolOutput(t, result, step, "is hidden from this command", "envofs doctor")
	}

	deny("Read(**/.env)", "Read(**/.env.*)")
	d.envofs("doctor").ok().hides("deny rule")
	result = d.play(turn)
	wantToolOutput(t, result, 0, devSkillText)
	wantToolOutput(t, result, 1, "length 23")
	wantToolOutput(t, result, 2, "acme/dev v1")
	wantToolOutput(t, result, 3, "cannot unmount", "outside")
	d.envofs("doctor").ok().hides("missing")
}
