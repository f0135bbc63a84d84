package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// TakeName gives this process its Name. A process is named after its main
// thread, so call it from an init function.
func TakeName() {
	name := []byte(Name + "\x00")
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0)
}

// processOf returns the pid of a thread's process, or 0.
func processOf(thread int) (pid int) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	_, _ = fmt.Sscan(rest, &pid)
	return pid
}

func read(pid int) (Process, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Process{}, err
	}
	// The name is in parentheses, and may hold any of them and spaces too.
	stat := string(text)
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	const state, parent, threads, start = 0, 1, 17, 19
	if open < 0 || end < open || len(fields) <= start {
		return Process{}, fmt.Errorf("process %d has gone", pid)
	}
	p := Process{ID: ID{PID: pid}, Name: stat[open+1 : end]}
	p.exited = fields[state] == "Z" && fields[threads] == "1" // the first thread can end before the rest
	p.parent, _ = strconv.Atoi(fields[parent])
	p.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	return p, nil
}
