package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/testenv"
)

const fleetV1 = "packs/fleet-agent/v1"

func TestFixturesMountAsEnvoWritesThem(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		for source, version := range map[string]string{
			fleetV1: "v1", "packs/fleet-agent": "v2", "bundles/fleet-agent.v1.envopack": "v1",
			"bundles/fleet-agent.v1.registry": "v1", "bundles/fleet-agent.v2.registry": "v2",
		} {
			var flags []string
			if strings.HasSuffix(source, ".registry") {
				flags = []string{"--ref", "acme/fleet-agent"}
			}
			view := u.mount(fixture(source), flags...)
			expected := fixture("expected/fleet-agent." + version)
			view.sh(`find . -type f -printf '%P\n' | grep -Ev '^.envo/(control/|doctor|enter|\.(git)?ignore)' | LC_ALL=C sort`).
				ok().prints(readFile(t, expected+".paths"))
			view.sh(`cmp .env.d/fleet-agent.local $1.envfile; cmp .envo/secrets/env $1.envfile; cmp .envo/schema.json $1.schema.json
				diff -r .envo/skills $2; diff -r .claude/skills $2; .claude/skills/agents-debug/scripts/check.sh; test ! -x .envo/skills/agents-debug/SKILL.md`,
				expected, fixture("packs/fleet-agent/"+version+"/skills")).ok()
			var values map[string]string
			must(t, json.Unmarshal([]byte(readFile(t, expected+".values.json")), &values))
			for name, value := range values {
				view.run("cat", ".envo/secrets/keys/"+name).ok().prints(value)
			}
			view.run("stat", "-c", "%a %u", ".env.d/fleet-agent.local", ".envo/secrets/auth/codex").
				prints(fmt.Sprintf("400 %d\n600 %[1]d\n", u.uid))
			view.envofs("down").ok()
		}
		u.mount(fixture("packs/legacy")).sh(`grep -q ^LEGACY_TOKEN= .env.d/legacy.local; test -f AGENTS.md`).ok()
	})
}

func TestIncompletePackStaysMountedAndNamesItsKeys(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		missing := []string{"STRIPE_SECRET_KEY is missing", "SENTRY_DSN is missing", "envofs pack acme/incomplete --set SENTRY_DSN"}
		u.envofs("mount", fixture("packs/incomplete"), ".").exits(3).says(missing...)
		u.envofs("doctor").exits(3).says(missing...)
		u.run("cat", ".envo/doctor").ok().says(missing...).says("not ready")
		var report doctor.Report
		if u.run("cat", ".envo/doctor.json").decode(&report); report.OK {
			t.Error("doctor.json says that all is well")
		}
	})
}

func TestEveryHarnessGetsItsPaths(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(release{Files: map[string]string{"s/SKILL.md": "text"}})
	for harness, want := range map[string]string{
		"claude":             ".claude/skills/s/SKILL.md CLAUDE.md",
		"codex":              ".agents/skills/s/SKILL.md AGENTS.md",
		"opencode":           ".opencode/.gitignore .opencode/skills/s/SKILL.md AGENTS.md",
		"pi":                 ".pi/skills/s/SKILL.md AGENTS.md",
		"cursor":             ".cursor/rules/envo.md .cursor/rules/envo.mdc .cursor/skills/s/SKILL.md",
		"hermes":             "AGENTS.md",
		"gemini-cli":         ".gemini/skills/s/SKILL.md GEMINI.md",
		"copilot":            ".github/skills/s/SKILL.md AGENTS.md",
		"devin,shell,custom": "",
		"unheard-of":         "",
		"pi,claude-code":     ".claude/skills/s/SKILL.md .pi/skills/s/SKILL.md AGENTS.md CLAUDE.md",
	} {
		u.mount(source, "--harness", harness).
			sh(`find . -path './.env*' -prune -o -type f -printf '%P\n' | LC_ALL=C sort | xargs`).ok().prints(want + "\n")
	}
	u.run("find", u.Home, "-type", "l").ok().prints("")
}

func TestMountReturnsToACommandSubstitution(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// The server must let go of stdout, stderr and any other inherited pipe.
	u.sh(`x=$(envofs mount $1 . 2>&1 7>&1); cat "$PWD/.envo/secrets/keys/PORT"`, fixture(fleetV1)).ok().prints("8080")
}

func TestMountOutlivesItsSource(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`cp -R $1 pack; mkdir view; envofs mount pack view; rm -r pack; diff -r view/.envo/skills $1/skills`, fixture(fleetV1)).ok()
	u.envofs("refresh", "view").exits(1).says("acme/fleet-agent v1 stays mounted", "no such file")
}

func TestBadInputGetsOneLineAndMountsNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, c := range []struct{ spoil, want string }{
		{`ENVO_KEY=${ENVO_KEY//?/0}`, "the key from ENVO_KEY does not match"},
		{`ENVO_KEY=not-a-CANARY-key`, "64 hex digits"},
		{`ENVO_KEY=`, "no key"},
		{`sed -i 's/"data": "./"data": "+/' p/secrets.enc`, "does not match, or the pack was altered"},
		{`truncate -s 300 p/secrets.enc`, "secrets.enc: it is cut short"},
		{`cp $FIXTURES/packs/fleet-agent/v2/secrets.enc p`, "mixes files of different packs"},
		{`cp $FIXTURES/packs/incomplete/v1/secrets.enc p`, "mixes files of different packs"},
		{`cp $FIXTURES/packs/fleet-agent/v2/auth.enc p`, "auth.enc was altered, or belongs to another"},
		{`sed -i 's/"version": 1/"version": 2/' p/manifest.json`, "format version 2"},
		{`rm -r p/skills/release-notes`, `"release-notes" is missing`},
		{`rm p/auth.enc`, "auth.enc is missing"},
		{`sed -i 's,"release-notes","../x",' p/manifest.json`, "not a single path element"},
		{`ln -s /etc/passwd p/skills/release-notes/link`, "leads out of the pack"},
		{`mkfifo p/skills/release-notes/fifo`, "FIFO"},
		{`truncate -s 3G p/skills/release-notes/big`, "limit of 2 GiB"},
		{`rm p/manifest.json`, "no pack is there"},
		{`rm -r p; head -c 9999 $FIXTURES/bundles/fleet-agent.v1.envopack > p`, "cut short"},
		{`rm -r p; cp $FIXTURES/bundles/fleet-agent.v1.registry p`, "--ref"},
		{`rm -r p; truncate -s 3G p`, "limit of 2 GiB"},
		{`rm -r p`, "does not exist"},
		{`touch view/mine`, "envofs up SOURCE --dir"},
		{`rmdir view`, "MOUNTPOINT must be an empty directory"},
		{`rmdir view; touch view`, "not a directory"},
	} {
		result := u.sh(`rm -rf p view; mkdir view; cp -R $1 p; `+c.spoil+`; envofs mount p view`, fixture(fleetV1)).
			exits(1).prints("").says(c.want).hides("CANARY")
		if message, _, _ := strings.Cut(result.Stderr, "\nhint: "); strings.Contains(strings.TrimSpace(message), "\n") {
			result.fail("want one line")
		}
		if len(mountsBelow(t, u.Root))+len(backgroundBelow(u.Root)) > 0 {
			result.fail("a mount or a process is left")
		}
	}
	u.run("find", u.Home, "!", "-type", "d", "!", "-path", u.Home+sharedMarks+"/*").ok().prints("") // no key was made
}

func TestMachineThatCannotMountIsToldTheFix(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	helper := testenv.Program(t, "fusermount3")
	for spoil, want := range map[string][]string{
		"mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3":                            {"modprobe fuse", "--device /dev/fuse"},
		"mount -t tmpfs none /mnt; mknod -m 600 /mnt/f c 10 229; mount -B /mnt/f /dev/fuse": {"chmod 666 /dev/fuse"},
		"mount -B /etc/passwd " + helper:                                                    {"install the fuse3 package"},
		"mount -t tmpfs none /mnt; cp " + helper + " /mnt/f; mount -B /mnt/f " + helper:     {"fusermount3: mount failed", "setuid", "AppArmor"},
	} {
		inSpoiled := func(args string) result {
			return u.as(0).run("unshare", "-m", "sh", "-ec", fmt.Sprintf("%s; exec setpriv --reuid %d --regid %[2]d --clear-groups envofs %s", spoil, ordinaryUID, args))
		}
		if inSpoiled("mount " + fixture(fleetV1) + " .").exits(1).says(want...); len(want) < 3 {
			inSpoiled("doctor").exits(3).says(want...)
		}
	}
	u.envofs("doctor").ok().says("this machine: ready", "ENVO_KEY")
	u.with("ENVO_KEY=").envofs("doctor").exits(3).says("no key", "envofs keygen")
}

// crash kills the server of the user's Dir, and waits until it is gone. With
// janitorToo nothing is left to clean up, as after a power cut.
func (u *user) crash(janitorToo bool) {
	u.t.Helper()
	server := u.status().ID
	for _, p := range backgroundBelow(u.Dir) {
		if janitorToo && p.Name == launch.JanitorCommand {
			killAndWait(u.t, p.ID, syscall.SIGKILL)
		}
	}
	killAndWait(u.t, server, syscall.SIGKILL)
}

func killAndWait(t testing.TB, id proc.ID, signal syscall.Signal) {
	t.Helper()
	must(t, syscall.Kill(id.PID, signal))
	eventually(t, "the process has exited", func() bool { return !id.Alive() })
}

func TestKilledServerLeavesNoDeadMount(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		view := u.mount(fixture(fleetV1))
		view.crash(false)
		eventually(t, "the mount and the janitor are gone", func() bool { return len(mountsBelow(t, u.Root))+len(backgroundBelow(u.Root)) == 0 })
		u.envofs("down", view.Dir).ok()
	})
}

func TestDeadMountIsRecognisedAndReplaced(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		bystander, view := u.mount(fixture(fleetV1)), u.mount(fixture(fleetV1))
		view.crash(true)
		u.envofs("status").ok().says(view.Dir, "dead")
		u.envofs("status", view.Dir).exits(1).says("dead")
		u.envofs("doctor", view.Dir).exits(3).says("is gone", "envofs down")
		u.envofs("refresh", view.Dir).exits(1).says("is gone")
		u.envofs("mount", fixture("packs/fleet-agent/v2"), view.Dir).ok()
		view.run("test", "-d", ".envo/skills/triage").ok()

		view.crash(true)
		u.envofs("down", view.Dir).ok()
		if left := mountsBelow(t, u.Root); len(left) != 1 {
			t.Errorf("mounts left: %v", left)
		}
		bystander.run("cat", ".envo/secrets/keys/PORT").prints("8080")
	})
}

func TestServerEndsWithItsMount(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		for _, stop := range []string{`kill $2`, `fusermount3 -uz $1`, `envofs down $1`} {
			view := u.mount(fixture(fleetV1))
			sitter := view.command("sleep", "100")
			must(t, sitter.Start())
			u.sh(stop, view.Dir, fmt.Sprint(view.status().PID)).ok()
			eventually(t, "all is gone after "+stop, func() bool { return len(mountsBelow(t, u.Root))+len(backgroundBelow(u.Root)) == 0 })
			must(t, sitter.Process.Kill())
			_ = sitter.Wait()
		}
	})
}

func TestStoppedServerHangsNoCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	view := u.mount(fixture(fleetV1))
	pid := view.status().PID
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }()
	u.envofs("status", view.Dir).exits(1).says("does not answer", "Ctrl-Z")
	u.envofs("down", view.Dir).ok()
	if left := mountsBelow(t, u.Root); len(left) > 0 {
		t.Errorf("mounts left: %v", left)
	}
}

func TestServerHoldsNoKeyInItsEnvironmentAndCannotDump(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t).with("ENVO_TOKEN=CANARY-token", "INHERITED=CANARY-secret")
	foreground := u.command("envofs", "mount", "--foreground", fixture(fleetV1), u.in("front").Dir)
	stdout, err := foreground.StdoutPipe()
	must(t, err, foreground.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); !strings.Contains(line, "is mounted at") {
		t.Fatalf("the server said %q", line)
	}
	if pid := u.in("front").status().PID; pid != foreground.Process.Pid {
		t.Errorf("the foreground server is %d, not the command", pid)
	}
	u.mount(fixture(fleetV1))

	processes := backgroundBelow(u.Root)
	for _, p := range processes {
		dir := fmt.Sprint("/proc/", p.PID)
		u.as(0).run("cat", dir+"/environ", dir+"/cmdline").ok().hides("CANARY", strings.TrimSpace(readFile(t, fixture("test.key"))))
		// The kernel shuts its own user out of a process that cannot be dumped.
		eventually(t, "the process forbids dumps", func() bool { return u.run("cat", dir+"/environ").Exit != 0 })
	}
	if len(processes) != 4 {
		t.Errorf("want two servers and two janitors, got %v", processes)
	}
	must(t, foreground.Process.Signal(os.Interrupt), foreground.Wait())
	u.run("ls", "-A", "front").prints("")
}

func TestRecursiveToolsFinishAndChangeNothing(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "rg")
	testenv.Program(t, "rsync")
	u := newUser(t)
	view := u.mount(fixture(fleetV1))
	const survey = `find . -type f ! -path './.envo/control/*' -exec cksum {} + | sort`
	before := view.sh(survey).ok().Stdout
	view.sh(`rg -uuu -l CANARY`).ok().prints(".env.d/fleet-agent.local\n")
	u.run("rm", "-rf", view.Dir).exits(1).says("Read-only file system")
	view.sh(survey).prints(before)
	view.run("cp", "-r", ".", u.Root+"/copy").exits(1).says("fleet-agent.local", "Permission denied")
	view.run("rsync", "-a", ".", u.Root+"/synced").exits(23).says("fleet-agent.local", "Permission denied")
	u.run("grep", "-r", "CANARY", u.Root+"/copy", u.Root+"/synced").exits(1)
	view.sh(`for copy in cp "cp -a" "rsync -av"; do $copy .env.d/*.local $1/named; rm -f $1/named; done; cp -r .envo/secrets/keys $1`, u.Root).ok()
	view.sh(`tar cf - .`).exits(2).says("fleet-agent.local: Cannot open: Permission denied").hides("CANARY")
	if refreshes := view.status().Counters.Refreshes; refreshes != 0 {
		t.Errorf("%d refreshes fired", refreshes)
	}
}

func TestEnvFileIsOneRegularFileToManyReaders(t *testing.T) {
	t.Parallel()
	newUser(t).mount(fixture(fleetV1)).sh(`
		f=.env.d/fleet-agent.local; test -f $f; before=$(stat -c '%y %s' $f)
		for i in {1..20}; do (for j in {1..10}; do cmp $f $1; done) & readers+=($!); done
		for pid in ${readers[@]}; do wait $pid; done
		test "$(stat -c '%y %s' $f)" = "$before"; test $(stat -c %s $f) = $(stat -c %s $1)`,
		fixture("expected/fleet-agent.v1.envfile")).ok()
}

// Running a binary maps it into memory.
func TestProgramsRunFromABundleAndAfterARefresh(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	view := u.mount(u.publish(release{Files: map[string]string{"s/run": "#!/bin/sh\necho one"}}))
	view.sh(`.envo/skills/s/run`).ok().prints("one\n")
	u.publish(release{Version: 2, Files: map[string]string{"s/run": "#!/bin/sh\necho two", "s/echo": readFile(t, "/bin/echo")}})
	view.sh(`echo 1 > .envo/control/refresh; .envo/skills/s/run; .envo/skills/s/echo three`).ok().prints("two\nthree\n")
}

func TestRacingMountsDoNotStack(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`for i in {1..8}; do envofs mount $1 "$PWD" & done; wait`, fixture(fleetV1)).says("already mounted")
	if mounts := mountsBelow(t, u.Root); len(mounts) != 1 {
		t.Errorf("mounts: %v", mounts)
	}
}

func TestEnvScriptLeavesOutNamesThatAShellReserves(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "busybox")
	u := newUser(t)
	vars := map[string]string{"KEPT": "value"}
	for name := range strings.FieldsSeq(u.run("env", "-i", "bash", "-c", "compgen -v").ok().Stdout) {
		vars[name] = "a[$(touch " + u.Dir + "/ran)]"
	}
	view := u.mount(u.publish(release{Vars: vars}))
	for _, shell := range [][]string{{"bash"}, {"bash", "--posix"}, {"dash"}, {"busybox", "sh"}} {
		view.run(shell[0], append(shell[1:], "-ec", `. .envo/secrets/env.sh; echo "$KEPT"`)...).ok().prints("value\n").hides("touch")
	}
	u.run("ls").prints("")
	view.envofs("doctor").says("left out of env.sh")
}
