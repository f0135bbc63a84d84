package integration

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// rawError matches an errno that has reached the user unexplained.
var rawError = regexp.MustCompile(`no such file|not connected|connection (abort|refused|reset)|broken pipe|EOF|panic`)

func TestUpRacingDownHasOneWinner(t *testing.T) {
	t.Parallel()
	u := newUser(t).apart().inRepository()
	source, before := u.publish(skillRelease(1, "s")), u.snapshot(u.Root+"/work", u.Home)
	random := rand.New(rand.NewPCG(1, 50))
	for round := range max(soakRounds(1000), 150) {
		if round%2 == 0 {
			u.envofs("up", source).ok()
		}
		delay := fmt.Sprintf("0.%04d", random.IntN(150))
		race := u.sh(`envofs up $1 & sleep $2; envofs down; wait $!`, source, delay).ok()
		if rawError.MatchString(race.Stderr) {
			race.fail("want no raw error")
		}
		if len(mountsBelow(t, u.Root)) > 0 {
			u.sh(`envofs doctor; cat .claude/skills/s/SKILL.md; envofs down`).ok()
		} else if !strings.Contains(race.Stdout, "is down") {
			race.fail("nothing is mounted, and down did not do that")
		}
		u.run("ls", "-A").prints(".git\nREADME\n")
	}
	u.downAndCompare(before)
}

func TestSoakCommandsRaceOverWorktreesWithKillsAndStops(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { raceOverWorktrees(t, seed) })
	}
}

func raceOverWorktrees(t *testing.T, seed uint64) {
	u := newUser(t).apart()
	main := u.in("main")
	main.write(".claude/settings.json", "{}")
	u.write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"a","expiresAt":1}}`)
	main.inRepository().sh(`git worktree add -q ../second; git worktree add -q ../third; echo mine >> .git/info/exclude`).ok()
	workdirs := []*user{main, u.in("second"), u.in("third"), u.in("third/sub")}
	before := u.snapshot(u.Root+"/work", u.Home)
	source := fixture("packs/fleet-agent") // its logins, and hermes's skills, are links that the workdirs share
	commands := [][]string{
		{"up", source}, {"up", source, "--harness", "codex,hermes"}, {"down"}, {"down"}, {"refresh"}, {"run", source, "--attach", "--", "sleep", "0.02"},
	}

	var racers sync.WaitGroup
	for racer := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, racer))
		racers.Go(func() {
			for range soakRounds(600) {
				workdir := workdirs[random.IntN(len(workdirs))]
				command := workdir.command("envofs", commands[random.IntN(len(commands))]...)
				var output strings.Builder
				command.Stdout, command.Stderr = &output, &output
				if err := command.Start(); err != nil {
					t.Error(err)
					return
				}
				harass(random, command, workdir.Dir)
				_ = command.Wait()
				if rawError.MatchString(output.String()) {
					t.Errorf("%v said: %s", command.Args[1:], output.String())
				}
			}
		})
	}
	racers.Wait()

	// Whatever state each is in, one up makes it whole, and one down takes all back.
	for _, workdir := range workdirs[:2] {
		workdir.sh(`envofs up $1 --harness claude-code; cat .claude/skills/triage/SKILL.md ~/.codex/auth.json; test -z "$(git --no-optional-locks status --porcelain)"`, source).ok()
	}
	for _, workdir := range workdirs {
		workdir.envofs("down", ".").ok()
	}
	u.downAndCompare(before)
}

// harass leaves a command alone, or kills or briefly stops it, or its workdir's server or janitor.
func harass(random *rand.Rand, command *exec.Cmd, dir string) {
	pause, which, how := time.Duration(random.IntN(30_000))*time.Microsecond, random.IntN(3), random.IntN(4)
	time.Sleep(pause)
	pid := command.Process.Pid
	if background := backgroundBelow(dir); which > 0 && len(background) > 0 {
		pid = background[which%len(background)].PID
	}
	switch how {
	case 0:
		_ = syscall.Kill(pid, syscall.SIGKILL)
	case 1:
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		time.Sleep(3 * pause)
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}
