package broker

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain runs the tests in a network namespace that has only loopback.
func TestMain(m *testing.M) {
	const inside = "ENVOFS_TEST_ISOLATED"
	if os.Getenv(inside) != "" {
		isolated = raiseLoopback() == nil
		os.Exit(m.Run())
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		tests.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	}
	if err := tests.Start(); err != nil {
		os.Exit(m.Run()) // each test then says what it lacks
	}
	if err := tests.Wait(); err != nil {
		if _, failed := errors.AsType[*exec.ExitError](err); !failed {
			log.Print(err)
		}
		os.Exit(1)
	}
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}
