package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Stopped reports whether the process is stopped, by a signal or a debugger.
func Stopped(pid int) bool {
	_, fields, _ := stat(pid)
	return len(fields) > 0 && strings.EqualFold(fields[0], "T")
}

// FindDetached returns the newest process that Detached started with command
// and one of args, or 0. It reads every process's name, so it is for error messages.
func FindDetached(command string, args ...string) (pid int) {
	var newest Process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		p, err := read(pid)
		if err != nil || p.Name != Name || p.Start < newest.Start {
			continue
		}
		cmdline, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if argv := strings.Split(string(cmdline), "\x00"); len(argv) > 2 && argv[1] == command && slices.Contains(args, argv[2]) {
			newest = p
		}
	}
	return newest.PID
}
