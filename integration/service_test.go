package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
)

// withFstab runs a script as root on a machine that has mount.envofs and that
// fstab: a mount namespace of its own. ENVO_KEY and HOME are unset, as at boot.
func withFstab(u *user, fstab, script string) result {
	u.t.Helper()
	needRealRoot(u.t)
	root := u.as(0)
	root.write(u.Root+"/etc/fstab", os.Expand(fstab, func(name string) string {
		return map[string]string{"PWD": u.Dir, "ROOT": u.Root, "FIXTURES": fixture("")}[name]
	})+"\n")
	return root.with("ROOT="+u.Root).run("unshare", "--mount", "bash", "-eo", "pipefail", "-c", `
		mkdir -p "$ROOT/sbin" view
		ln -sf "$(command -v envofs)" "$ROOT/sbin/mount.envofs"
		ln -sf "$(command -v envofs)" "$ROOT/sbin/mount.fuse.envofs"
		mount -t tmpfs run /run
		mount -t tmpfs root "$(getent passwd 0 | cut -d: -f6)"
		mount -t overlay sbin -o "lowerdir=$ROOT/sbin:/sbin" /sbin
		cp /etc/passwd "$ROOT/etc"
		mount -t overlay etc -o "lowerdir=$ROOT/etc:/etc" /etc
		trap 'umount -l view 2>/dev/null || true' EXIT
		unset ENVO_KEY HOME
		`+script)
}

func TestFstabLineMountsRemountsAndUnmounts(t *testing.T) {
	t.Parallel()
	for _, fstype := range []string{"envofs", "fuse.envofs"} {
		u := newUser(t)
		fleetVersions(u)
		withFstab(u, "$ROOT/fleet $PWD/view "+fstype+" defaults,ro,nofail,_netdev,noatime,x-systemd.after=a.service,"+
			"key-file=$FIXTURES/test.key,harness=codex,harness=pi,allow-uid=1234,allow-uid=1235,watch=1h,secrets=closed 0 0", `
			mount -a
			mount -a
			findmnt -no FSTYPE view
			tr -d ' \n' <view/.envo/control/status
			view/.agents/skills/agents-debug/scripts/check.sh
			cp -R "$FIXTURES/packs/fleet-agent/v2" "$ROOT/fleet"
			mount -o remount view
			view/.pi/skills/agents-debug/scripts/check.sh
			umount view
			test -z "$(ls -A view)"
		`).ok().says("\nfuse.envofs\n{", `"harnesses":["codex","pi"],"secrets":"closed"`, `"allowUids":[1234,1235],"watch":"1h0m0s"`, "check v1", "check v2")
	}
}

func TestMountSucceedsWhenTheDoctorFindsSomethingMissing(t *testing.T) {
	t.Parallel()
	withFstab(newUser(t), "$FIXTURES/packs/incomplete $PWD/view fuse.envofs key-file=$FIXTURES/test.key", "mount view; cat view/.envo/doctor").
		ok().says("not ready", "STRIPE_SECRET_KEY")
}

func TestMountHelperRefusesBadOptionsAndMountsNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	key := strings.TrimSpace(readFile(t, fixture("test.key")))
	u.write(u.Root+"/wrong.key", strings.Repeat("0", 64))
	try := func(flags string) result {
		return withFstab(u, "$FIXTURES/packs/fleet-agent $PWD/view fuse.envofs key-file=$FIXTURES/test.key",
			"mount "+flags+" view || status=$?; ls -A view; exit $status").hides(key)
	}
	try("-o harnes=codex").exits(1).prints("").says(`no mount option "harnes"`, "harness")
	try("-o harness=codex,pi").exits(1).prints("").says("repeat")
	try("-o foreground").exits(1).prints("")
	try("-o key="+key).exits(1).prints("").says(`"key"`, "key-file")
	try("-o allow-uid").exits(1).prints("").says("allow-uid needs a value")
	try("-o allow-uid=-1").exits(1).prints("").says("allow-uid is invalid")
	try("-o secrets=shut").exits(1).prints("").says("guarded, closed or open")
	try("-o key-file=" + u.Root + "/wrong.key").exits(32).prints("").says("does not match")
	try("-f").ok().prints("")
	try("-snv -o harnes=codex,watch").ok().says("CLAUDE.md")
}

func TestMountHelperFindsTheKeyInRootsHome(t *testing.T) {
	t.Parallel()
	withFstab(newUser(t), "$FIXTURES/packs/fleet-agent $PWD/view fuse.envofs defaults", `
		install -D "$FIXTURES/test.key" ~root/.config/envo/master.key
		mount view
		cat view/.envo/secrets/keys/PORT
	`).ok().says("8080")
}

func TestOrdinaryUserMountsAUserLineOfFstab(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t).in("view").in("..")
	withFstab(u, "$FIXTURES/packs/fleet-agent $PWD/view fuse.envofs noauto,user,key-file=$FIXTURES/test.key", `
		setpriv --reuid ordinary --regid 4242 --clear-groups sh -ec 'mount "$PWD/view"; view/.envo/enter printenv PORT; umount "$PWD/view"'
		test -z "$(ls -A view)"
	`).ok().says("8080")
}

func packagingFile(path string) string { return filepath.Join(testenv.Root(), "packaging", path) }

// unitSetting returns the value of a unit file's setting.
func unitSetting(t *testing.T, unit, name string) string {
	_, rest, found := strings.Cut(readFile(t, packagingFile("systemd/"+unit)), "\n"+name+"=")
	if !found {
		t.Fatalf("%s has no %s=", unit, name)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestUnitsAreValid(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	analyze := testenv.Program(t, "systemd-analyze")
	u.sh(`cp "$1"/* .`, packagingFile("systemd")).ok()
	for _, args := range [][]string{{"--user", "./envofs@acme-dev.service"}, {"./srv-agent.mount"}} {
		// It looks for programs only in the system's directories, and warns of a unit by name.
		u.with("XDG_RUNTIME_DIR="+u.Root+"/tmp").run("unshare", slices.Concat([]string{
			"--mount", "sh", "-ec", `mount --bind "$0" /usr/local/bin; exec "$@"`, binDir, analyze, "verify", "--man=no",
		}, args)...).ok().hides("envofs@", "srv-agent")
	}
	withFstab(u, "", "mount -f -t "+unitSetting(t, "srv-agent.mount", "Type")+" -o "+unitSetting(t, "srv-agent.mount", "Options")+" source view").ok()
}

// A unitRunner runs the user unit's commands as systemd would.
type unitRunner struct {
	*user
	specifiers *strings.Replacer
	notices    *net.UnixConn
}

func newUnitRunner(u *user, source string) unitRunner {
	runtime := u.Root + "/tmp"
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: runtime + "/notify"})
	must(u.t, err, os.Chmod(runtime+"/notify", 0o777))
	u.t.Cleanup(func() { notices.Close() })
	u.write(runtime+"/credentials/envofs.key", readFile(u.t, fixture("test.key")))
	return unitRunner{
		u.with("ENVO_KEY=", "NOTIFY_SOCKET="+runtime+"/notify", "CREDENTIALS_DIRECTORY="+runtime+"/credentials"),
		strings.NewReplacer("%t", runtime, "%I", source, "$ENVOFS_FLAGS", ""), notices,
	}
}

func (r unitRunner) exec(t *testing.T, setting string) *exec.Cmd {
	argv := strings.Fields(r.specifiers.Replace(strings.TrimPrefix(unitSetting(t, "envofs@.service", setting), "-")))
	return r.command(argv[0], argv[1:]...)
}

func (r unitRunner) start(t *testing.T) *exec.Cmd {
	t.Helper()
	must(t, r.exec(t, "ExecStartPre").Run())
	service, notice := r.exec(t, "ExecStart"), make([]byte, 64)
	must(t, service.Start(), r.notices.SetReadDeadline(time.Now().Add(patience/4)))
	if n, err := r.notices.Read(notice); err != nil || string(notice[:n]) != "READY=1" {
		t.Fatalf("the service sent %q: %v", notice[:n], err)
	}
	return service
}

func TestUserUnitStartsReloadsRestartsAndStops(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		source, release := fleetVersions(u)
		unit := newUnitRunner(u, source)
		dir := unit.specifiers.Replace("%t/envofs%I")
		check := func() result { return u.run(dir + "/.envo/skills/agents-debug/scripts/check.sh").ok() }

		service := unit.start(t)
		check().prints("check v1\n")
		if pid := u.in(dir).status().PID; pid != service.Process.Pid {
			t.Errorf("the server is pid %d, and systemd would watch %d", pid, service.Process.Pid)
		}
		release()
		must(t, unit.exec(t, "ExecReload").Run())
		check().prints("check v2\n")

		// After a crash, systemd kills the janitor too.
		for _, process := range backgroundBelow(dir) {
			if process.PID != service.Process.Pid {
				must(t, syscall.Kill(process.PID, syscall.SIGKILL))
			}
		}
		must(t, service.Process.Kill())
		_ = service.Wait()
		must(t, unit.exec(t, "ExecStopPost").Run())
		u.run("ls", "-A", dir).ok().prints("")

		service = unit.start(t)
		check()
		must(t, service.Process.Signal(syscall.SIGTERM), service.Wait(), unit.exec(t, "ExecStopPost").Run())
		u.run("ls", "-A", dir).ok().prints("")
	})
}

func TestServiceIsReadyWithAnIncompletePackAndNeverWithAWrongKey(t *testing.T) {
	t.Parallel()
	unit := newUnitRunner(newUser(t), fixture("packs/incomplete"))
	service := unit.start(t)
	must(t, service.Process.Signal(syscall.SIGTERM), service.Wait())

	unit.write(unit.Root+"/tmp/credentials/envofs.key", strings.Repeat("0", 64))
	if output, err := unit.exec(t, "ExecStart").CombinedOutput(); err == nil || !strings.Contains(string(output), "credentials/envofs.key") {
		t.Errorf("want a failure that names the credential, got %v: %s", err, output)
	}
	must(t, unit.notices.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := unit.notices.Read(make([]byte, 64)); err == nil {
		t.Error("a service that failed said that it was ready")
	}
}
