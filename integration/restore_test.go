package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// workdirTraits are the things that a random workdir is made of. A step that
// clashes with an earlier one fails, which is one more kind of workdir.
var workdirTraits = []string{
	`git init -q`, `git init -q ..`, `git init -q --template=`,
	`printf '\357\273\277*.log' > .git/info/exclude`, `printf '*.log\r\n' > .git/info/exclude; chmod 600 .git/info/exclude`,
	`rm .git/info/exclude`, `: > .git/info/exclude`, `mv .git/info/exclude ~/exclude && ln -s ~/exclude .git/info/exclude`,
	`echo mine > CLAUDE.md`, `echo mine > AGENTS.md`, `ln -s AGENTS.md CLAUDE.md`, `ln -s .envo/ENVIRONMENT.md CLAUDE.md`,
	`mkdir .claude`, `touch .claude`, `mkdir -p config && ln -s config .claude`, `ln -s nowhere .claude`, `ln -s .agents .agents`,
	`mkdir -p .claude/skills/triage`, `mkdir -p .claude/rules && echo mine > .claude/rules/envo.md`,
	`mkdir -p .claude .agents/skills && ln -s ../.agents/skills .claude/skills`, `mkdir -p .agents && ln -s ../.envo/skills .agents/skills`,
	`mkdir .envo`, `mkdir -p .envo/packs && echo '{}' > .envo/state.json`, `mkdir -p .envo/live`,
	`mkdir .env.d`, `mkdir -p .env.d && echo A=1 > .env.d/fleet-agent.local`,
	`mkdir -p ~/.codex`, `mkdir -p ~/.claude && echo '{"claudeAiOauth":{"accessToken":"a","expiresAt":1}}' > ~/.claude/.credentials.json`,
	`git init -q ~`,
}

func randomWorkdir(t *testing.T, seed uint64) (u *user, up []string, before string) {
	random := rand.New(rand.NewPCG(seed, 3))
	u = newUser(t).in("project")
	var traits []string
	for _, trait := range workdirTraits {
		if random.IntN(4) == 0 || trait == `git init -q` && random.IntN(2) == 0 {
			traits = append(traits, trait)
		}
	}
	if seed%4 == 1 { // so that each link needs a .gitignore beside it
		traits = append(traits, `git init -q; echo '!*' > .gitignore`)
	}
	u.run("bash", "-c", strings.Join(traits, "\n"))
	t.Logf("the workdir was made by:\n%s", strings.Join(traits, "\n"))
	harnesses := []string{"claude-code", "codex", "opencode", "cursor", "hermes"}
	random.Shuffle(len(harnesses), func(i, j int) { harnesses[i], harnesses[j] = harnesses[j], harnesses[i] })
	u = u.with("XDG_STATE_HOME=" + u.Root + "/state")
	return u, []string{"up", fixture("packs/fleet-agent"), "--harness", strings.Join(harnesses[:1+random.IntN(3)], ",")}, u.snapshot(u.Root+"/work", u.Home)
}

func (u *user) downAndCompare(before string) {
	u.t.Helper()
	u.envofs("down").ok()
	eventually(u.t, "no process is left", func() bool { return len(backgroundBelow(u.Root)) == 0 })
	u.wantSnapshot(before, u.Root+"/work", u.Home)
	if left := mountsBelow(u.t, u.Root); len(left) > 0 {
		u.t.Fatalf("mounts left: %v", left)
	}
	if left, _ := os.ReadDir(u.Root + "/state/envofs/workdirs"); len(left) > 0 {
		u.t.Fatalf("the journal still has %v", left)
	}
}

func TestUpThenDownRestoresARandomWorkdir(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			u, up, before := randomWorkdir(t, seed)
			if result := u.envofs(up...); result.Exit != 0 && result.Exit != 3 {
				result.fail("want a mount")
			}
			u.sh(`find . ~ -lname '*.envo/*' -xtype l ! -name skills 2>/dev/null || true`).ok().prints("") // no link into the view dangles
			u.downAndCompare(before)
		})
	}
}

// TestKillAtEachStepIsUndoneByDown has strace list the system calls by which
// up and down change anything, and then kill whoever enters each in turn.
func TestKillAtEachStepIsUndoneByDown(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	const changes = "/^(symlink|mkdir|rename|unlink|mount|fsync|fchmod|pwrite|ftruncate)"
	step := regexp.MustCompile(`(?m)^\d+ +(\w+)\(.*["<](/[^"<>]+)[">]`) // the call, and its last path
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			u, up, before := randomWorkdir(t, 100+seed)
			// traced runs up and down under strace, and then down once more without.
			traced := func(options ...string) (trace string) {
				strace := u.command("strace", slices.Concat([]string{"-f", "-qq", "-y", "-s", "4096", "-o", u.Root + "/trace"}, options,
					[]string{"sh", "-c", `envofs "$@" >&2; envofs down >&2; echo`, "sh"}, up)...)
				ended, err := strace.StdoutPipe()
				must(t, err, strace.Start())
				_, _ = ended.Read(make([]byte, 1))
				u.downAndCompare(before)
				must(t, strace.Wait())
				return readFile(t, u.Root+"/trace")
			}
			steps, kills := step.FindAllStringSubmatch(traced("-e", "trace="+changes), -1), 0
			// These have another name in each run. The steps before and after them stand in.
			unrepeatable := regexp.MustCompile(`/workdirs/[0-9.]`)
			seen := map[string]bool{}
			steps = slices.DeleteFunc(steps, func(s []string) bool {
				again := seen[s[1]+s[2]] // only the first can be hit
				seen[s[1]+s[2]] = true
				return again || unrepeatable.MatchString(s[2])
			})
			for _, s := range steps {
				t.Logf("killing at %s of %s", s[1], s[2])
				if strings.Contains(traced("-P", s[2], "-e", "trace="+s[1], "-e", "inject="+s[1]+":signal=KILL"), "= ?") {
					kills++
				}
			}
			if kills < 10 || kills < len(steps)*3/4 {
				t.Errorf("only %d of %d steps were killed", kills, len(steps))
			}
		})
	}
}
