package crypto

import "golang.org/x/sys/unix"

// ForbidDumps keeps this process out of core dumps, and its memory and
// environment away from debuggers of the same user. An exec undoes it.
func ForbidDumps() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// Both are advice: a kernel that lacks them still gives correct results.

func excludeFromDumps(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_DONTDUMP) }

func preferHugePages(mapping []byte) {
	if len(mapping) >= hugePage {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	}
}

// avoidHugePages keeps the kernel from filling out a huge page of which a part is in use.
func avoidHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_NOHUGEPAGE) }

// holdSignals blocks the signals that others send to this thread, until the
// returned function is called. Faults of the thread itself still arrive.
func holdSignals() (release func()) {
	var held, previous unix.Sigset_t
	for _, signal := range []unix.Signal{
		unix.SIGURG, unix.SIGCHLD, unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGWINCH,
	} {
		held.Val[0] |= 1 << (signal - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &held, &previous) // fails only on bad arguments
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) }
}
