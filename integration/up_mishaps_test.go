package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/testenv"
)

// apart returns the user with a state directory outside their home, so that a
// snapshot of that shows only links.
func (u *user) apart() *user { return u.with("XDG_STATE_HOME=" + u.Root + "/state") }

func (u *user) awaitCleanUp() {
	u.t.Helper()
	eventually(u.t, "the server and its janitor are gone", func() bool { return len(backgroundBelow(u.Root)) == 0 })
}

func TestDownClearsUpWithoutItsJournal(t *testing.T) {
	t.Parallel()
	for damage, spoil := range map[string]string{"truncated": `truncate -s 20 $1/envofs/workdirs/{*/record,shared}.json`, "deleted": `rm -r $1`} {
		for mishap, befall := range map[string]func(*user){
			"live":     func(*user) {},
			"killed":   func(u *user) { u.crash(false); u.awaitCleanUp() },
			"dead":     func(u *user) { u.crash(true) },
			"rebooted": func(u *user) { u.crash(true); u.run("umount", "--lazy", ".envo").ok() },
			"up again": func(u *user) { u.crash(true); u.envofs("up", fixture(fleetV1)).ok() },
		} {
			t.Run(damage+" "+mishap, func(t *testing.T) {
				u := newUser(t).apart()
				u.write(".claude/skills/mine/SKILL.md", "mine")
				u.write("~/.codex/config.toml", "")
				u.write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"a","expiresAt":1}}`)
				u.sh(`ln -s .envo/ENVIRONMENT.md NOTES.md; mkdir sub; git init -q`).ok()
				before := u.snapshot(u.Root+"/work", u.Home)
				u.envofs("up", fixture(fleetV1), "--harness", "claude-code,codex").ok()
				u.sh(spoil, u.Root+"/state").ok()
				befall(u)
				u.in("sub").envofs("down").ok()
				u.awaitCleanUp()
				u.wantSnapshot(before, u.Root+"/work", u.Home)
				u.run("ls", "-A", u.Root+"/state/envofs/workdirs").prints("")
			})
		}
	}
}

func TestDownThatMayNotUnmountChangesNothing(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap")
	u := newOrdinaryUser(t).inRepository()
	u.envofs("up", u.publish(skillRelease(1, "s"))).ok()
	const survey = `find . ~ -path ./.envo -prune -o -printf '%p %y %l %s\n'`
	before := u.sh(survey).ok().Stdout
	for want, hiding := range map[string]string{"cannot unmount": "", "is hidden from this command": "--tmpfs " + u.path(".envo")} {
		u.sh(`bwrap --unshare-pid --bind / / --dev /dev --proc /proc `+hiding+` envofs down`).exits(1).says(want, "outside")
		u.sh(survey).prints(before)
	}
	u.envofs("doctor").ok()
}

// So it is in a container that was given the workdir without its mounts.
func TestWorkdirThatIsUpInAnotherNamespaceIsNotTakenForAbandoned(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	source := u.publish(skillRelease(1, "s"))
	u.envofs("up", source).ok()
	elsewhere := func(script string) result {
		return u.apart().run("unshare", "-m", "sh", "-ec", "umount --lazy .envo; "+script, "sh", source)
	}
	elsewhere(`envofs down`).exits(1).says("is hidden from this command")
	elsewhere(`envofs up $1; cat .claude/skills/s/SKILL.md; envofs down`).ok()
	u.sh(`envofs doctor; cat .claude/skills/s/SKILL.md`).ok()
}

func TestStoppedServerHoldsUpOnlyItsOwnWorkdirAndIsNamed(t *testing.T) {
	t.Parallel()
	r, u := startRegistry(newUser(t).inRepository())
	u.with("A=some-value").sh(`envofs pack acme/dev --set A; envofs push acme/dev; git worktree add -q ../other`).ok()
	// The server is stopped at the moment that it asks the registry, so inside a refresh.
	var victim atomic.Int64
	target, err := url.Parse(r.URL)
	must(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if pid := victim.Swap(0); pid != 0 {
			_ = syscall.Kill(int(pid), syscall.SIGSTOP)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	u = u.with("ENVO_REGISTRY=" + front.URL)
	u.envofs("up", "acme/dev").ok()
	server := u.status().ID
	defer func() { _ = syscall.Kill(server.PID, syscall.SIGCONT) }()
	named := []string{fmt.Sprintf("(pid %d)", server.PID)}

	victim.Store(int64(server.PID))
	u.envofs("refresh").exits(1).says(named...).says("does not answer", fmt.Sprint("kill -CONT ", server.PID))
	if !proc.Stopped(server.PID) {
		t.Fatal("the server is not stopped")
	}
	u.in("../other").sh(`envofs up acme/dev; envofs refresh; envofs run acme/dev --attach -- true; envofs down`).ok()
	u.envofs("up", "acme/dev").exits(1).says(named...)
	u.envofs("down").exits(1).says(named...).says("is unmounted, but")
	must(t, syscall.Kill(server.PID, syscall.SIGCONT))
	eventually(t, "the server has exited", func() bool { return !server.Alive() })
	u.sh(`ls -A; grep -c envo .git/info/exclude`).prints(".git\nREADME\n0\n")
}

func TestLockThatIsKeptHoldsUpOnlyItsOwnWorkdirAndNamesItsHolder(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	held := u.in("held")
	unlock, err := disk.LockDir(held.Dir, 0)
	must(t, err)
	defer unlock()
	u.in("free").sh(`envofs up $1; envofs down`, source).ok()
	held.envofs("up", source).exits(1).says(fmt.Sprintf("pid %d has kept %s locked", os.Getpid(), held.Dir))
	held.run("ls", "-A").prints("")
}

func TestRefreshThatCannotLinkFailsAndTheNextOneLinks(t *testing.T) {
	t.Parallel()
	u := newUser(t).apart()
	state := u.in(u.Root + "/state").Dir
	u.tmpfs(state, "64k")
	u.envofs("up", u.publish(skillRelease(1, "old"))).ok()
	u.sh(fillDisk, state).ok()
	u.publish(skillRelease(2, "old", "new"))
	u.envofs("refresh").exits(1).says("acme/dev v2 is mounted now, but", "no space left")
	u.envofs("doctor").exits(3).says("links that are missing: .claude/skills/new", "no space left")
	u.run("rm", state+"/filler").ok()
	u.sh(`envofs refresh; cat .claude/skills/new/SKILL.md; envofs doctor`).ok().hides("warn")
	u.sh(`envofs down >&2; ls -A`).ok().prints("")
}

func TestServerServesManyReadersAtTheUsersLimitOfProcesses(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prlimit")
	u := newOrdinaryUser(t) // root has no such limit
	u.envofs("up", u.publish(skillRelease(1, "s")), "--secrets", "open").ok()
	server := u.status().ID
	threads := func() string { return u.run("ls", fmt.Sprintf("/proc/%d/task", server.PID)).ok().Stdout }
	eventually(t, "the server has started all its threads", func() bool {
		before := threads()
		return strings.Count(before, "\n") > 16 && threads() == before
	})
	u.run("prlimit", "--pid", fmt.Sprint(server.PID), "--nproc=1").ok()
	u.sh(`for i in {1..40}; do
			(for j in {1..40}; do read -r < .env.d/dev.local; read -r < .envo/doctor; read -r < .envo/control/status; done) & readers+=($!)
		done
		envofs refresh; for pid in ${readers[@]}; do wait $pid; done`).ok()
	if !server.Alive() {
		t.Error("the server died")
	}
}

func TestStatusSaysWhatWasUpAndWhyItEndedAndUpAloneBringsItBack(t *testing.T) {
	t.Parallel()
	signal := func(signal syscall.Signal) func(*user) {
		return func(u *user) {
			killAndWait(u.t, u.status().ID, signal)
			u.awaitCleanUp()
		}
	}
	for cause, befall := range map[string]func(*user){
		"it was killed":          signal(syscall.SIGKILL),
		"it crashed (SIGABRT":    signal(syscall.SIGABRT),
		"as at a shutdown":       signal(syscall.SIGTERM),
		"its server is gone; it": func(u *user) { u.crash(true) },
		"the machine was restarted": func(u *user) {
			u.crash(true)
			u.sh(`umount --lazy .envo; sed -i 's/"boot":"/&earlier-/' ~/.local/state/envofs/workdirs/*/record.json`).ok()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			u := newUser(t).with("ENVO_KEY=").inRepository()
			sub := u.in("sub")
			source, before := u.publish(skillRelease(1, "s")), u.snapshot(".")
			u.envofs("up", source, "--key-file", fixture("test.key"), "--secrets", "open", "--watch=1m").ok()
			u.envofs("up", source, "--harness", "codex").ok()
			befall(u)

			was := []string{cause, "acme/dev v1", "envofs up " + source + " --key-file " + fixture("test.key") + " --harness claude-code,codex --secrets open --watch=1m"}
			u.envofs("status").ok().says(was...).says("brings it back")
			u.envofs("status", ".").exits(1).says(was...)
			sub.envofs("run", "--", "true").exits(1).says("is dead")
			u.envofs("up", "--key-file", "README").exits(1)
			var listing launch.Listing
			if u.envofs("status", "--json", ".").decode(&listing); listing.Was == nil || listing.Was.Source != source {
				t.Errorf("the JSON has %+v", listing)
			}

			sub.envofs("up").ok().says("acme/dev v1 is up in " + u.Dir + ",")
			if now := u.status(); strings.Join(now.Harnesses, ",") != "claude-code,codex" || now.Secrets != "open" || now.Watch != "1m0s" {
				t.Errorf("it is back as %+v", now)
			}
			u.sh(`envofs up; envofs down`).ok()
			u.wantSnapshot(before, ".")
			u.envofs("status").hides(u.Dir)
			u.envofs("up").exits(2).says("no earlier `envofs up`", "envofs up acme/dev")
		})
	}
}

// Under gVisor the mount table has no entry of our type. A fusermount3 that drops
// the subtype has the real kernel do the same.
func TestMountThatTheTableDoesNotShowAsOursFailsCleanly(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t).inRepository()
	u.write(u.Root+"/bin/fusermount3", "#!/bin/bash\nexec "+testenv.Program(t, "fusermount3")+` "${@/,subtype=envofs/}"`)
	u.write(u.Root+"/bin/claude", "#!/bin/sh\necho started")
	u.sh(`chmod +x $1/bin/*`, u.Root).ok()
	u = u.with("PATH=" + u.Root + "/bin:" + binDir + ":" + os.Getenv("PATH"))
	source, before := u.publish(skillRelease(1, "s")), u.snapshot(".")

	u.envofs("up", source).exits(1).says("mount table does not show it", "envofs run SOURCE")
	u.envofs("run", source, "--", "claude").ok().prints("started\n").says("mount table does not show it")
	u.run("cat", "/proc/self/mountinfo").hides(u.Dir)
	u.wantSnapshot(before, ".")
}
