package integration

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/testenv"
)

// The test binary runs three times over: to build, as the namespaces' init,
// and to run the tests.
const (
	stageVariable = "ENVOFS_TEST_STAGE"
	suiteVariable = "ENVOFS_TEST_SUITE"
	rootVariable  = "ENVOFS_TEST_REAL_ROOT"
)

// codexSockets is where Codex, as uid 0, wants a directory of its own whatever
// TMPDIR says. The namespaces get one that the machine does not share.
const codexSockets = "/tmp/codex-daemon-0"

// ordinaryUID is a user without privileges, who exists only in the namespaces.
const ordinaryUID = 4242

var (
	// suiteDir holds the binaries, the fixtures and each test's files, where
	// any user can reach them.
	suiteDir = os.Getenv(suiteVariable)
	binDir   = filepath.Join(suiteDir, "bin")
	// isolated is set if the namespaces could be made.
	isolated = os.Getenv(stageVariable) == "isolated"
)

func TestMain(m *testing.M) {
	testenv.HeedSignals()
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		err = buildAndEnter()
	case "init":
		err = runInit()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func raceEnabled() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func buildAndEnter() error {
	suite, err := os.MkdirTemp("", "envofs-")
	if err != nil {
		return err
	}
	defer func() {
		_ = exec.Command("chmod", "-R", "u+rwX", suite).Run()
		_ = os.RemoveAll(suite)
	}()
	build := exec.Command("go", "build", "-o", suite+"/bin/", "./cmd/...")
	build.Dir, build.Stderr, build.Env = testenv.Root(), os.Stderr, append(os.Environ(), "CGO_ENABLED=0")
	if raceEnabled() {
		build.Env = append(build.Env, "CGO_ENABLED=1", "GOFLAGS=-race -buildvcs=false")
		// .envo/enter has to run in images that have no C library.
		build.Args = slices.Insert(build.Args, 2, "-tags=netgo,osusergo", "-ldflags=-linkmode=external -extldflags=-static")
	}
	if err := cmp.Or(build.Run(), os.Chmod(suite, 0o755), os.Mkdir(suite+"/races", 0o777), os.Chmod(suite+"/races", 0o777),
		exec.Command("cp", "-R", testenv.Fixture(""), suite+"/fixtures").Run(),
		exec.Command("chmod", "-R", "a+rX", suite).Run()); err != nil {
		return err
	}

	if os.Mkdir(codexSockets, 0o700) == nil {
		defer os.Remove(codexSockets)
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	tests := stage("init", suiteVariable+"="+suite)
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL,
	}
	if os.Geteuid() == 0 {
		tests.Env = append(tests.Env, rootVariable+"=1")
	} else {
		tests.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	err = tests.Run()
	if exit, ran := errors.AsType[*exec.ExitError](err); err != nil && (!ran || exit.ExitCode() == exitNoNamespaces) {
		err = stage("bare", suiteVariable+"="+suite).Run() // each test then says what it lacks
	}
	races, _ := filepath.Glob(suite + "/races/*")
	for _, path := range races {
		report, _ := os.ReadFile(path)
		err = errors.Join(err, fmt.Errorf("an envofs process had a data race:\n%s", report))
	}
	return err
}

func stage(name string, env ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	// The tests are no agent's, whoever started them.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return harness.IsMarker(name) || name == "ENVOFS_RUN"
	})
	cmd.Env = slices.Concat(inherited, env, []string{stageVariable + "=" + name})
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

const exitNoNamespaces = 77

// runInit furnishes the namespaces, starts the tests and reaps their orphans.
func runInit() error {
	if err := furnish(); err != nil {
		fmt.Fprintln(os.Stderr, "cannot set up the namespaces:", err)
		os.Exit(exitNoNamespaces)
	}
	tests := stage("isolated")
	if err := tests.Start(); err != nil {
		return err
	}
	for {
		var status syscall.WaitStatus
		if pid, _ := syscall.Wait4(-1, &status, 0, nil); pid == tests.Process.Pid {
			os.Exit(min(1, int(status)))
		}
	}
}

func furnish() error {
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := cmp.Or(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback), unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("codex", codexSockets, "tmpfs", 0, "mode=700")); err != nil || !realRoot() {
		return err
	}
	// The ordinary user gets a name, FUSE, and a fuse.conf that tests may edit.
	etc := filepath.Join(suiteDir, "etc")
	passwd, err := os.ReadFile("/etc/passwd")
	passwd = fmt.Appendf(passwd, "ordinary:x:%d:%[1]d::/nonexistent:/bin/sh\n", ordinaryUID)
	if err := cmp.Or(err, os.Mkdir(etc, 0o755), unix.Mount("etc", etc, "tmpfs", 0, ""),
		os.WriteFile(etc+"/passwd", passwd, 0o644), os.WriteFile(etc+"/fuse.conf", nil, 0o644),
		unix.Mknod(etc+"/fuse", unix.S_IFCHR, int(unix.Mkdev(10, 229))), os.Chmod(etc+"/fuse", 0o666)); err != nil {
		return err
	}
	for _, target := range []string{"/etc/passwd", "/etc/fuse.conf", "/dev/fuse"} {
		// Where the machine has none, the tests that need it say so.
		if err := unix.Mount(filepath.Join(etc, filepath.Base(target)), target, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// realRoot reports whether the tests can act as other users.
func realRoot() bool { return os.Getenv(rootVariable) != "" }
