package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// soakRounds returns long under `make soak`, and a twentieth of it otherwise.
func soakRounds(long int) int {
	if os.Getenv("ENVOFS_SOAK") == "long" {
		return long
	}
	return long / 20
}

// soakContent can be checked byte for byte against the version in its first line.
func soakContent(file, version int) string {
	version -= version % (file + 1) // each file changes at its own pace
	line := fmt.Sprintf("%d-of-%d.", version, file)
	size := []int{10, 3000, 70_000, 300_000}[(version+file)%4]
	if file == 0 {
		size = min(size, 3000) // it is a variable too
	}
	return strings.Repeat(line, 1+size/len(line))
}

// usage is what a server could leak.
type usage struct{ residentKiB, descriptors, inodes int }

func (u *user) serverUsage() usage {
	status := u.status()
	used := usageOf(u.t, status.PID)
	used.inodes = status.Counters.Inodes
	return used
}

func TestSoakReadersThroughRefreshes(t *testing.T) {
	const files = 8
	version := func(n int) release {
		r := release{Version: n, Vars: map[string]string{"V": soakContent(0, n)}, Files: map[string]string{fmt.Sprintf("passing%d/f", n): "x"}}
		for file := 1; file < files; file++ {
			r.Files[fmt.Sprint("s/", file)] = soakContent(file, n)
		}
		return r
	}
	u := newUser(t)
	view := u.mount(u.publish(version(1)))
	check := func(reader int) error {
		file, path := reader%files, view.path(".envo/secrets/keys/V")
		if file > 0 {
			path = view.path(fmt.Sprint(".envo/skills/s/", file))
		}
		got, err := readTrustingSize(path)
		number, _, _ := strings.Cut(got, "-")
		if n, _ := strconv.Atoi(number); err == nil && got != soakContent(file, n) {
			err = fmt.Errorf("%s is torn: %.40q, %d bytes", path, got, len(got))
		}
		time.Sleep(5 * time.Millisecond) // leaves the refreshes some of the machine
		return err
	}
	n := 1
	refreshUnderReaders := func(rounds int) {
		defer readers(t, 64, check)()
		for range rounds {
			n++
			bundle, corrupt := readFile(t, u.publish(version(n))), n%7 == 0
			if corrupt {
				u.publishBytes([]byte(bundle[:len(bundle)/2] + "AAAA" + bundle[len(bundle)/2+n%2*4:]))
			}
			if err := os.WriteFile(view.path(".envo/control/refresh"), []byte("1"), 0); (err != nil) != corrupt {
				t.Fatalf("refresh to v%d (corrupt: %v) gave %v", n, corrupt, err)
			} else if _, err := os.Stat(view.path(fmt.Sprintf(".envo/skills/passing%d/f", n))); (err != nil) != corrupt {
				t.Fatalf("after the refresh to v%d (corrupt: %v): %v", n, corrupt, err)
			}
		}
	}
	settled := func() usage {
		view.envofs("refresh") // the server collects garbage after each
		time.Sleep(100 * time.Millisecond)
		return view.serverUsage()
	}
	refreshUnderReaders(24)
	before := settled()
	refreshUnderReaders(soakRounds(1000))
	var after usage
	defer func() { t.Logf("before: %+v, after %d refreshes: %+v", before, soakRounds(1000), after) }()
	// One pack is 1 MiB, so a leak of packs would pass this in the short form too.
	const slackKiB = 12 << 10
	eventually(t, "the server is back to its size", func() bool {
		after = settled()
		return (after.residentKiB < before.residentKiB+slackKiB || raceEnabled()) && after.descriptors <= before.descriptors && after.inodes <= before.inodes+2
	})
}

func TestSoakUpAndDownWithKills(t *testing.T) {
	u := newUser(t)
	u.write(".claude/settings.json", "{}")
	u.write("~/.codex/auth.json", `{"tokens":{}}`)
	u = u.inRepository().with("XDG_STATE_HOME=" + u.Root + "/state")
	before := u.snapshot(u.Dir, u.Home)
	random := rand.New(rand.NewPCG(8, 8))
	pause := func() { time.Sleep(time.Duration(random.IntN(12_000)) * time.Microsecond) }
	// killSome kills the command, the background processes, all of them, or none.
	killSome := func(args ...string) {
		cmd := u.command("envofs", args...)
		must(t, cmd.Start())
		victims := random.IntN(8)
		if pause(); victims&1 != 0 {
			_ = cmd.Process.Kill()
		}
		for _, p := range backgroundBelow(u.Root) {
			if victims&2 != 0 && p.Name == "_serve" || victims&4 != 0 && p.Name == "_janitor" {
				_ = syscall.Kill(p.PID, syscall.SIGKILL)
			}
		}
		_ = cmd.Wait()
	}
	for range soakRounds(500) {
		killSome("up", fixture(fleetV1), "--harness", "claude-code,codex,hermes")
		killSome("down")
		u.downAndCompare(before)
	}
}
