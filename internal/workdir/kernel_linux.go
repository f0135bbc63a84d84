package workdir

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func identify(dir string) identity {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return identity{}
	}
	id := identity{Device: stat.Dev, Inode: stat.Ino}
	var more unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_BTIME, &more) == nil && more.Mask&unix.STATX_BTIME != 0 {
		id.Born = time.Unix(more.Btime.Sec, int64(more.Btime.Nsec)).UnixNano()
	}
	return id
}

// holdOthersOff takes a lease, so that any other process that opens the file
// waits until we close it. The kernel refuses one while another has the file
// open, on a file that is not ours, and on some filesystems. Then the caller
// goes on without.
func holdOthersOff(file *os.File) {
	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(50 * time.Microsecond) {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			return
		}
	}
}
