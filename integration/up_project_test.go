package integration

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

const allHarnesses = "claude-code,codex,opencode,pi,cursor,gemini-cli,copilot"

func TestUpLeavesTheContextFilesNamesToTheProject(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.sh(`git branch -m main; git checkout -qb docs; for f in AGENTS CLAUDE GEMINI; do echo theirs > $f.md; done
		git add -A; git commit -qm docs; git checkout -q main`).ok()
	u.envofs("up", u.publish(skillRelease(1, "deploy")), "--harness", allHarnesses).ok()
	u.sh(`echo more >> README; git add -A; git commit -qm more; git ls-files`).ok().prints("README\n")
	u.sh(`git checkout -q docs; cat AGENTS.md; git checkout -q main; git merge -q --no-edit docs; cat CLAUDE.md; git status --porcelain`).
		ok().prints("theirs\ntheirs\n")
	u.envofs("doctor").ok().hides("warn")
}

func TestSearchFindsWordsInsideASkillAndNowhereElseInTheMount(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "rg")
	u := newUser(t)
	source := u.publish(release{Harness: "claude-code", Files: map[string]string{"s/SKILL.md": "text", "s/references/a.md": "word"}})
	view := u.mount(source)
	u.inRepository().envofs("up", source).ok()
	for _, there := range []*user{u, view} {
		for _, dir := range []string{".claude/skills/s/references", ".claude/skills/s", ".envo/skills"} {
			there.run("rg", "-l", "word", dir).ok().says("references/a.md")
		}
	}
	u.run("rg", "--hidden", "-g", "!.git", "-l", "word|acme", ".").exits(1)
}

// badSkill fails every tool that comes upon it.
var badSkill = map[string]string{
	"s/SKILL.md":       "#   untidy\n* a\n+ b",
	"s/bad.test.js":    "test('x',()=>{var unused;throw new Error('CANARY-skill')})",
	"s/test_bad.py":    "def test_bad():\n    assert not 'CANARY-skill'\n",
	"s/bad_test.go":    "package   s\nimport \"testing\"\nfunc TestBad(t *testing.T){t.Fatal()}",
	"s/package.json":   `{"name":   "project"}`,
	"s/conftest.py":    "raise SystemExit('CANARY-skill')\n",
	"s/__mocks__/a.js": "",
}

func TestProjectsToolsGiveTheSameResultsAfterUp(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("the tools take seconds to start")
	}
	project := map[string]string{
		"package.json":     "{\n  \"name\": \"project\",\n  \"jest\": {}\n}\n",
		"eslint.config.js": "module.exports = [{ rules: { \"no-unused-vars\": \"error\" } }];\n",
		"sum.test.js":      "test(\"sum\", () => expect(1 + 1).toBe(2));\n",
		"test_sum.py":      "def test_sum():\n    assert 1 + 1 == 2\n",
		"sum.go":           "package sum\n",
	}
	// Each prints what it looked at.
	for tool, script := range map[string]string{
		"prettier": `prettier --check .`,
		"eslint":   `eslint --format json .`,
		"jest":     `jest --json 2>/dev/null | grep -o '"numTotalTests":[0-9]*'`,
		"pytest":   `PYTHONDONTWRITEBYTECODE=1 pytest -p no:cacheprovider -v | grep ::`,
		"gofmt":    `test -z "$(gofmt -l .)"`,
	} {
		t.Run(tool, func(t *testing.T) {
			testenv.Program(t, tool)
			u := newUser(t)
			for path, content := range project {
				u.write(path, content)
			}
			before := u.inRepository().sh(script).ok()
			u.envofs("up", u.publish(release{Files: badSkill}), "--harness", allHarnesses).ok()
			u.sh(script).ok().prints(before.Stdout).hides("CANARY")

			u.sh(`cp -R .envo/skills/s copy`).ok()
			if u.sh(script).Exit == 0 {
				t.Error("the tool passes a copy of the skill too, so this shows nothing")
			}
		})
	}
}

func TestWhatTheFormatNamesIsThereByName(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(skillRelease(1, "s"))).ok()
	u.run("cat", ".env.d/dev.local", ".envo/skills/s/SKILL.md", ".claude/skills/s/SKILL.md", ".envo/ENVIRONMENT.md", ".envo/schema.json", ".envo/state.json").ok()
	u.sh(`LC_ALL=C ls -A .envo | xargs`).prints(".gitignore .ignore contents control doctor\n")
	u.sh(`cd .envo; tail -n +4 contents | while read name _; do test -e $name; done`).ok()
}

func TestAgentIsToldThePathAtWhichASkillsScriptKnowsThatItIsTheProgram(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	u := newUser(t)
	script := `if (import.meta.url === "file://" + process.argv[1]) console.log("ran")`
	u.envofs("up", u.publish(release{Files: map[string]string{"s/main.mjs": script}}), "--harness", "claude-code,pi").ok()
	const advice = "Run a skill's scripts by their path in "
	u.run("cat", ".claude/rules/envo.md").says(advice + "`.envo/skills/`")
	u.run("grep", "^description:", ".pi/skills/"+noticeSkill+"/SKILL.md").says(advice + ".envo/skills/")
	u.run("node", ".envo/skills/s/main.mjs").ok().prints("ran\n")
}

func TestWorktreeThatIsUpIsRefusedWholeByGitsRemove(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	source := u.publish(skillRelease(1, "s"))
	u.sh(`git worktree add -q ../linked; mkdir ../linked/sub; envofs up $1 --dir ../linked; envofs up $1 --dir ../linked/sub`, source).ok()
	for _, dir := range []string{"../linked", "../linked/sub"} {
		u.run("git", "worktree", "remove", "--force", "../linked").exits(128).says("run `envofs down` first")
		u.sh(`git -C ../linked status --porcelain; cat ../linked/README; envofs down $1 >&2`, dir).ok().prints("text\n")
	}
	u.sh(`git worktree remove ../linked; test ! -e ../linked`).ok()

	// A lock of the user's own stays theirs.
	u.sh(`git worktree add -q ../kept; git worktree lock ../kept; envofs up $1 --dir ../kept; envofs down ../kept`, source).ok()
	u.run("cat", ".git/worktrees/kept/locked").ok().prints("")
}

func TestPathsThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		there := u.in("caf\xe9").inRepository().with("HOME=" + u.in(u.Root+"/h\xf4me").Dir)
		source := u.Root + "/p\xe4ck"
		u.sh(`cp -R $1 $2; mkdir $2.view`, fixture(fleetV1), source).ok()
		before := u.snapshot(".")
		there.sh(`envofs up $1; envofs up $1 --harness codex; envofs refresh; envofs run $1 --attach -- true
			cat .agents/skills/*/SKILL.md ~/.codex/auth.json > /dev/null; test -z "$(git status --porcelain)"`, source).ok()
		there.crash(true)
		there.sh(`envofs up; envofs doctor; envofs down; test ! -e ~/.codex; envofs mount $1 $1.view; envofs down $1.view`, source).ok()
		if left := backgroundBelow(u.Root); len(left) > 0 {
			t.Errorf("processes left: %v", left)
		}
		u.sh(`ls -A . caf*`).prints(".:\ncaf\xe9\n\ncaf\xe9:\n.git\nREADME\n")
		u.sh(`cksum ./caf*/.git/info/exclude`).prints(lineWith(before, "/.git/info/exclude\n"))
	})
}

func TestExcludeFileKeepsEveryBlockAndEveryLineThatIsAppendedMeanwhile(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t).inRepository()
	source := u.publish(skillRelease(1, "s"))
	u.sh(`mkdir a b c; printf 'first\n' > .git/info/exclude`).ok()
	const rounds = `for i in {1..25}; do
		envofs up $1 --dir $2 > /dev/null; grep -q "^/$2/.env.d/dev.local" .git/info/exclude; envofs down $2 > /dev/null
	done`
	appender := u.command("bash", "-c", `i=0; until test -e $1; do echo line$((i++)) >> .git/info/exclude; ((i % 50)) || sleep 0.002; done; echo $i`, "bash", u.Root+"/stop")
	var appended strings.Builder
	appender.Stdout = &appended
	must(t, appender.Start())
	var racers sync.WaitGroup
	for dir, racer := range map[string]*user{"a": u, "b": u.with("XDG_STATE_HOME=" + u.Root + "/state"), "c": u.as(0).with("HOME=" + u.Root + "/root")} {
		racers.Go(func() {
			if output, err := racer.command("bash", "-ec", rounds, "bash", source, dir).CombinedOutput(); err != nil || len(output) > 0 {
				t.Errorf("in %s: %v\n%s", dir, err, output)
			}
		})
	}
	racers.Wait()
	u.write(u.Root+"/stop", "")
	must(t, appender.Wait())
	u.sh(fmt.Sprintf(`diff <(echo first; seq -f line%%.0f 0 $((%s - 1))) .git/info/exclude`, strings.TrimSpace(appended.String()))).ok()
}
