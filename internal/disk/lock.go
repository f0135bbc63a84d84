package disk

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/message"
)

// Lock takes the exclusive flock of an open file or directory. If another
// process keeps it for longer than patience, the error names that process.
func Lock(file *os.File, patience time.Duration) error {
	start := time.Now()
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		waited := time.Since(start)
		if waited > patience {
			return lockedError(file, patience)
		}
		time.Sleep(min(100*time.Microsecond+waited/8, 20*time.Millisecond))
	}
}

// LockDir is Lock for a directory that is not open yet. Locking a directory
// needs no right to write, and holds across users.
func LockDir(path string, patience time.Duration) (unlock func(), err error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := Lock(dir, patience); err != nil {
		dir.Close()
		return nil, err
	}
	return func() {
		Unlock(dir)
		dir.Close()
	}, nil
}

// Unlock gives up the flock of an open file. Closing the file is not always
// enough: a child process shares it until it calls exec.
func Unlock(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }

// IsLocked reports whether any process holds the exclusive flock of path.
func IsLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	defer Unlock(file)
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func lockedError(file *os.File, waited time.Duration) error {
	pid := holder(file)
	if pid == 0 {
		return message.WithHint(fmt.Errorf("another process has kept %s locked for %v", file.Name(), waited), "try again; `lslocks` lists who holds a lock")
	}
	return message.WithHint(fmt.Errorf("pid %d has kept %s locked for %v", pid, file.Name(), waited),
		"if that process was stopped, as by Ctrl-Z, continue it with `kill -CONT %d`; then try again", pid)
}

// holder returns the process that has the flock of file, or 0 if that cannot be seen.
func holder(file *os.File) int {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	// Only the inode is compared, since btrfs and overlayfs show stat another device.
	inode := fmt.Sprint(":", info.Sys().(*syscall.Stat_t).Ino)
	locks, _ := os.ReadFile("/proc/locks")
	for line := range strings.Lines(string(locks)) {
		// 1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF
		fields := strings.Fields(line)
		if len(fields) > 5 && fields[1] == "FLOCK" && strings.HasSuffix(fields[5], inode) {
			pid, _ := strconv.Atoi(fields[4])
			return pid
		}
	}
	return 0
}
