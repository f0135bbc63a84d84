package proc

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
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

// stat returns a process's name, and the fields of its stat file after that.
func stat(pid int) (name string, fields []string, err error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name is in parentheses, and may hold any of them and spaces too.
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || end < open {
		return "", nil, cmp.Or(err, os.ErrProcessDone)
	}
	return string(text[open+1 : end]), strings.Fields(string(text[end+1:])), nil
}

func read(pid int) (Process, error) {
	const state, parent, group, session, threads, start = 0, 1, 2, 3, 17, 19
	name, fields, err := stat(pid)
	if len(fields) <= start {
		return Process{}, cmp.Or(err, os.ErrProcessDone)
	}
	p := Process{ID: ID{PID: pid}, Name: name}
	p.exited = fields[state] == "Z" && fields[threads] == "1" // the first thread can end before the rest
	p.parent, _ = strconv.Atoi(fields[parent])
	p.leaders[0], _ = strconv.Atoi(fields[group])
	p.leaders[1], _ = strconv.Atoi(fields[session])
	p.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	return p, nil
}

// Executable returns the path of the program that p runs, or "" if p hides it.
func (p Process) Executable() string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/exe")
	return strings.TrimSuffix(path, " (deleted)") // as after an update
}

// Words returns the first n words of p's command line that are no options.
func (p Process) Words(n int) []string {
	return p.list("cmdline", func(word []byte) bool {
		if n == 0 || bytes.HasPrefix(word, []byte("-")) {
			return false
		}
		n--
		return true
	})
}

// HasArgument reports whether a word of p's command line is a wanted one.
func (p Process) HasArgument(wanted func(word []byte) bool) (found bool) {
	p.list("cmdline", func(word []byte) bool {
		found = found || wanted(word)
		return false
	})
	return found
}

// Environ returns the wanted variables of those that p started with, unless p hides them.
func (p Process) Environ(wanted func(name string) bool) Environment {
	return p.list("environ", func(variable []byte) bool {
		name, _, _ := bytes.Cut(variable, []byte("="))
		return wanted(string(name))
	})
}

// list returns some entries of one of p's files. The others may be secrets,
// and stay off the heap.
func (p Process) list(name string, keep func(entry []byte) bool) (entries []string) {
	file, err := os.Open("/proc/" + strconv.Itoa(p.PID) + "/" + name)
	if err != nil {
		return nil
	}
	defer file.Close()
	crypto.Discreetly(func() {
		const moreThanExecTakes = 8 << 20
		text, err := crypto.ReadSecret(file, moreThanExecTakes)
		if err != nil {
			return
		}
		defer text.Close()
		for entry := range bytes.SplitSeq(text.Bytes(), []byte{0}) {
			if len(entry) > 0 && keep(entry) {
				entries = append(entries, string(entry))
			}
		}
	})
	return entries
}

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

// HideVariables blanks values in the environment that this process started
// with, which is what ps shows. Only root can read or change that in a process
// that forbids dumps, so for anyone else there is nothing to do.
func HideVariables(names []string) {
	memory, err := os.OpenFile("/proc/self/mem", os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer memory.Close()
	const envStart = 47
	_, fields, _ := stat(os.Getpid())
	block, err := os.ReadFile("/proc/self/environ")
	if err != nil || len(fields) <= envStart {
		return
	}
	address, _ := strconv.ParseInt(fields[envStart], 10, 64)
	for variable := range bytes.SplitSeq(block, []byte{0}) {
		if name, value, _ := strings.Cut(string(variable), "="); slices.Contains(names, name) {
			_, _ = memory.WriteAt(bytes.Repeat([]byte("x"), len(value)), address+int64(len(name))+1)
		}
		address += int64(len(variable)) + 1
	}
}
