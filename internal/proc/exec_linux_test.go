package proc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// With the main thread taken, the test's goroutine runs on another.
func init() { runtime.LockOSThread() }

func TestExecFromAnotherThreadKeepsTheDeathSignal(t *testing.T) {
	args := []string{os.Args[0], "-test.run=^" + t.Name() + "$"}
	switch os.Getenv("STAGE") {
	case "first":
		t.Fatal(Exec(Binary, args, []string{"STAGE=second"}))
	case "second":
		fmt.Println("death signal:", syscall.Signal(deathSignal))
		return
	}
	runtime.LockOSThread() // the child is signalled when this thread ends
	defer runtime.UnlockOSThread()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.SysProcAttr = []string{"STAGE=first"}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "death signal: terminated") {
		t.Errorf("%v: %s", err, output)
	}
}
