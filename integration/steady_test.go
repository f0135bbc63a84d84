package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// tmpfs mounts a small filesystem on dir until the test ends.
func (u *user) tmpfs(dir, size string) {
	u.t.Helper()
	must(u.t, unix.Mount("small", dir, "tmpfs", 0, "size="+size+",nr_inodes=200"))
	u.t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

const fillDisk = `head -c 9M /dev/zero > "$1/filler" || true`

func TestFullHomeFailsClearlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.tmpfs(u.Home, "256k")
	u.with("A=first-value").envofs("pack", "acme/dev", "--set", "A").ok()
	other := u.in(u.Root + "/other")
	other.envofs("up", "acme/dev").ok()
	attached := u.in(u.Root + "/attached")
	attached.envofs("up", "acme/dev").ok()
	before := u.snapshot(".")
	u.sh(fillDisk, u.Home).ok()

	u.with("A=second-value").envofs("pack", "acme/dev", "--set", "A").exits(1).says("no space left")
	u.envofs("up", "acme/dev").exits(1).says("no space left", "XDG_STATE_HOME")
	u.wantSnapshot(before, ".")
	u.mount("acme/dev").run("cat", ".envo/secrets/keys/A").prints("first-value")
	attached.envofs("down").ok()
	attached.run("ls", "-A", attached.Dir).prints("")
	u.sh(`rm ~/filler; envofs down $1; envofs down $2; envofs status`, attached.Dir, other.Dir).ok().hides(attached.Dir+" is dead", other.Dir+" is dead")
}

func TestFullWorkdirKeepsItsExcludeFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.tmpfs(u.Dir, "512k")
	// Our block would begin in the file's last page, and need one more.
	u.inRepository().sh(`seq $(($(getconf PAGESIZE) - 40)) | tr -cd "\n" | tr "\n" x > .git/info/exclude; `+fillDisk, u.Dir).ok()
	before := u.snapshot(".")
	u.envofs("up", u.publish(skillRelease(1, "a"))).says("cannot update git's exclude file", "no space left")
	u.sh(`rm filler; git add -A; git cat-file --batch-all-objects --batch; git reset -q`).ok().hides("CANARY")
	u.envofs("down").ok()
	u.sh(`git status --porcelain; cksum ./.git/info/exclude`).prints(lineWith(before, " ./.git/info/exclude\n"))
}

func lineWith(text, suffix string) string {
	for line := range strings.Lines(text) {
		if strings.HasSuffix(line, suffix) {
			return line
		}
	}
	return "no line ends in " + suffix
}

// No test sets XDG_RUNTIME_DIR, which envofs does not use.
func TestReadOnlyOrMissingHome(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	source := u.publish(skillRelease(1, "a"))
	must(t, os.Chmod(u.Home, 0o555))
	for _, u := range []*user{u, u.with("HOME=")} {
		u.mount(source).sh(`envofs doctor; envofs refresh; envofs status; envofs run -c 'test $TOKEN'; envofs down`).ok()
		u.envofs("run", source, "--", "true").ok()
		u.envofs("up", source).exits(1).says("XDG_STATE_HOME")
		u.run("ls", "-A").prints("")
		u.with("XDG_STATE_HOME="+u.Root+"/state").sh(`envofs up $1; envofs down`, source).ok()
	}
}

func TestAwkwardPathsWork(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		source := u.publish(skillRelease(1, "a"))
		for _, name := range []string{
			"with space, comma and 'quotes\"", "new\nline\\back\ttab", "-dash/手順/\x1b[31m", strings.Repeat(strings.Repeat("x", 250)+"/", 14),
		} {
			there := u.in(name).inRepository()
			there.sh(`mkdir view; cp $1 'a, b'; envofs mount 'a, b' view; cat view/CLAUDE.md; envofs status; envofs down view; rm -r view 'a, b'`, source).ok().hides("\x1b")
			before := there.snapshot(".")
			there.sh(`envofs up $1; envofs doctor; cat .claude/skills/a/SKILL.md; envofs down`, source).ok().says("CANARY-skill").hides("\x1b")
			there.wantSnapshot(before, ".")
		}
	})
}

func TestLimitsAreRefusedUnderACapOnMemoryAndTime(t *testing.T) {
	t.Parallel()
	if raceEnabled() {
		t.Skip("the race detector needs more address space than the cap")
	}
	u := newUser(t)
	u.sh(`mkdir view`).ok()
	for spoil, want := range map[string]string{
		`rm -r p; truncate -s 2049M p`:                                   "limit of 2 GiB",
		`truncate -s 1100M p/skills/{a,b}`:                               "limit of 2 GiB",
		`truncate -s 17M p/manifest.json`:                                "limit of 16 MiB",
		`truncate -s 1G p/secrets.enc`:                                   "limit of 1 MiB",
		`truncate -s 1G p/auth.enc`:                                      "limit of 1 MiB",
		`mkdir -p p/skills/` + strings.Repeat("d/", 64):                  "limit of 64 levels",
		`cd p/skills; for i in {1..17}; do mkdir $2; cd $2; done; cd $3`: "4096 bytes",
		// Seven levels of ten links each, to the level below.
		`cd p/skills; mkdir 0; for i in {1..7}; do mkdir $i; for j in {0..9}; do ln -s ../$((i-1)) $i/$j; done; done; cd $3`: "limit of 1000000 files",
	} {
		u.sh(fmt.Sprintf(`rm -rf p; cp -R $1 p; %s; ulimit -d 600000 -t 60; envofs mount p view`, spoil), fixture(fleetV1), strings.Repeat("x", 250), u.Dir).
			exits(1).says(want)
	}
}
