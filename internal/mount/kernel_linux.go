package mount

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/message"
)

// Unmount takes m out of the mount table at once, even if it is in use.
// Whoever still uses it is cut off when the server exits.
func (m Mount) Unmount() error {
	if !m.Mounted() { // the path may have a newer mount by now
		return nil
	}
	if m.covered {
		return Hidden(m.Workdir())
	}
	err := unix.Unmount(m.Point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EPERM) {
		if m.owner != os.Geteuid() {
			return m.foreign()
		}
		err = fusermountUnmount(m.Point)
	}
	if err != nil && m.Mounted() {
		return message.WithHint(fmt.Errorf("cannot unmount %s: %w", m.Point, err), "a sandbox does not allow that: run `envofs down` outside it")
	}
	return nil
}

// Retract unmounts what this process has just mounted at point, for a kernel
// whose table does not show it as ours.
func Retract(point string) error {
	err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EPERM) {
		return fusermountUnmount(point)
	}
	return err
}

func fusermountUnmount(point string) error {
	helper, err := Fusermount()
	if err != nil {
		return err
	}
	command := exec.Command(helper, "-u", "-z", "--", point)
	command.Dir = "/"
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s (%w)", strings.TrimSpace(string(output)), err)
	}
	return nil
}

// AwaitUnmount returns once m has left the mount table. The kernel tells the
// server itself only when every bind mount of it has gone too.
func (m Mount) AwaitUnmount() error {
	// Not an os.File: the runtime's poller would swallow the events.
	changes, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	defer unix.Close(changes)
	for {
		table, err := ReadTable()
		if _, mounted := table.Current(m); err == nil && !mounted {
			return nil
		}
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("poll", err)
		}
	}
}
