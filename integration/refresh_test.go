package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

func portRelease(version int) release {
	return release{Version: version, Vars: map[string]string{"PORT": fmt.Sprint(version)}}
}

func TestEachWayToRefreshShowsTheNewVersion(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "busybox")
	forBothUsers(t, func(t *testing.T, u *user) {
		view := u.mount(u.publish(portRelease(1)))
		for i, how := range []string{
			`echo 1 > .envo/control/refresh`, `dash -c 'echo 1 >> .envo/control/refresh'`,
			`busybox sh -c 'echo anything > .envo/control/refresh'`, `envofs refresh`,
		} {
			u.publish(portRelease(i + 2))
			view.sh(how).ok()
			view.run("cat", ".envo/secrets/keys/PORT").prints(fmt.Sprint(i + 2))
		}
		u.publish(portRelease(9))
		must(t, syscall.Kill(view.status().PID, syscall.SIGHUP))
		eventually(t, "SIGHUP has refreshed", func() bool { return view.read(".envo/secrets/keys/PORT") == "9" })
	})
}

func TestRefreshOfAnUnchangedSourceDoesNothing(t *testing.T) {
	t.Parallel()
	view := newUser(t).mount(fixture(fleetV1))
	const survey = `find . .envo/secrets ! -path './.envo/control/*' ! -name 'doctor*' -printf '%p %i %T@\n'`
	before := view.sh(survey).ok().Stdout
	view.envofs("refresh").ok().says("v1 is the newest")
	view.sh(survey).prints(before)
}

func TestRefreshKeepsOldVersionAndRecordsWhy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	older := readFile(t, u.publish(portRelease(1)))
	newer := readFile(t, u.publish(portRelease(3)))
	view := u.mount(u.publish(portRelease(2)))
	flipped := []byte(newer)
	flipped[200] = map[bool]byte{true: 'B', false: 'A'}[flipped[200] == 'A']
	for bundle, want := range map[string]string{
		string(flipped): "the bundle was altered",
		newer[:500]:     "cut short",
		"<html>":        "not a bundle",
		older:           "older than the mounted v2",
		readFile(t, fixture("bundles/fleet-agent.v1.envopack")): `where "acme/dev" was expected`,
	} {
		u.publishBytes([]byte(bundle))
		view.sh(`echo 1 > .envo/control/refresh`).exits(1).says("Input/output error")
		view.envofs("refresh").exits(1).says("acme/dev v2 stays mounted", want)
		view.envofs("doctor").ok().says("the last refresh failed", want)
		if log := view.status().LastRefresh; !strings.Contains(log.Error, want) {
			t.Errorf("control/status has %+v, want %q", log, want)
		}
		view.run("cat", ".envo/secrets/keys/PORT").prints("2")
	}
	u.publishBytes([]byte(newer))
	view.envofs("refresh").ok().says("now at acme/dev v3")
	view.envofs("doctor").ok().hides("refresh failed")
}

func TestRefreshTakesTheHighestFinishedVersion(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	key := fixtureKey(t)
	must(t, portRelease(9).build(t, key).WriteDir(u.path("v9")))
	view := u.mount(u.Dir)
	must(t, portRelease(10).build(t, key).WriteDir(u.path("v10")), os.Mkdir(u.path("v11"), 0o755))
	view.envofs("refresh").ok().says("v10")
}

func TestWatchFollowsALocalSource(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	view := u.mount(u.publish(portRelease(1)), "--watch=100ms")
	u.publishBytes([]byte("half written"))
	eventually(t, "the watch has failed", func() bool { return view.status().LastRefresh.Err() != nil })
	u.publish(portRelease(2))
	eventually(t, "the watch has refreshed", func() bool { return view.read(".envo/secrets/keys/PORT") == "2" })
}

// readers calls read over and over from many goroutines, until the returned
// function is called.
func readers(t *testing.T, count int, read func(reader int) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() {
			for done := false; !done; done = ctx.Err() != nil {
				if err := read(i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	return func() { cancel(); running.Wait() }
}

// readTrustingSize reads as bash and Node.js do, and checks that nothing follows.
func readTrustingSize(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return "", fmt.Errorf("%s is shorter than its size: %w", path, err)
	} else if n, _ := file.Read(make([]byte, 1)); n > 0 {
		return "", fmt.Errorf("%s is longer than its size", path)
	}
	return string(content), nil
}

func TestOpenFilesAreWhollyOldOrWhollyNew(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	contents := []string{strings.Repeat("a", 10), strings.Repeat("b", 10_000), strings.Repeat("c", 10), strings.Repeat("d", 10)}
	version := func(i int) release {
		content := contents[i%len(contents)]
		return release{Version: i + 1, Vars: map[string]string{"V": content}, Files: map[string]string{"s/f": "V=" + content + "\n"}}
	}
	view := u.mount(u.publish(version(0)))
	paths := []string{view.path(".envo/skills/s/f"), view.path(".env.d/dev.local")}
	defer readers(t, 6, func(reader int) error {
		got, err := readTrustingSize(paths[reader%2])
		for _, content := range contents {
			if got == "V="+content+"\n" {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("read a mixture: %.40q, %d bytes", got, len(got)))
	})()
	for i := 1; i <= 60; i++ {
		u.publish(version(i))
		must(t, os.WriteFile(view.path(".envo/control/refresh"), []byte("1"), 0))
		for _, path := range paths {
			if got, want := readFile(t, path), version(i).Files["s/f"]; got != want {
				t.Fatalf("after refresh %d, %s has %.20q", i, path, got)
			}
		}
	}
}

func TestNamesComeAndGoUnderParallelListings(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	version := func(i int) release {
		files := map[string]string{"s/lasting": "same", fmt.Sprintf("skill%d/f", i%3): "x"}
		for n := range 100 {
			files[fmt.Sprintf("s/%d-%d", i%3, n)] = "x"
		}
		return release{Version: i + 1, Files: files}
	}
	view := u.mount(u.publish(version(0)))
	const mtime = `stat -c %y .envo/skills/s/lasting`
	before := view.sh(mtime).ok().Stdout
	defer readers(t, 4, func(int) error {
		// ls fails for a name that goes while it looks, as on any filesystem.
		listing, _ := view.command("ls", "-lR", ".envo/skills").CombinedOutput()
		if n := strings.Count(string(listing), " lasting\n"); n != 1 {
			return fmt.Errorf("a lasting name was listed %d times in:\n%s", n, listing)
		}
		return nil
	})()
	for i := 1; i <= 60; i++ {
		u.publish(version(i))
		must(t, os.WriteFile(view.path(".envo/control/refresh"), []byte("1"), 0))
		entries, err := os.ReadDir(view.path(".envo/skills/s"))
		if must(t, err); len(entries) != 101 || entries[0].Name() != fmt.Sprintf("%d-0", i%3) || entries[99].Name() != fmt.Sprintf("%d-99", i%3) {
			t.Fatalf("after refresh %d the listing is %v", i, entries)
		}
	}
	view.sh(mtime).prints(before)
}

func TestRefreshSeesABundleThatChangedBehindItsSizeAndTime(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("A=1", "--bundle", "one").ok()
	u.packs("A=2", "--bundle", "two").ok()
	u.sh(`truncate -s "$(stat -c %s two)" one; tr '\0' ' ' <one >live; touch -d yesterday live two`).ok()
	u.sh(`envofs up live; envofs refresh`).ok().says("v1 is the newest")
	u.sh(`cp -p two live; envofs refresh`).ok().says("now at acme/dev v2")
}
