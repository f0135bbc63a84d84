package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
)

const (
	device   = "/dev/fuse"
	fuseConf = "/etc/fuse.conf"
)

var errNotLinux = message.WithHint(errors.New("mounting needs Linux"), "`envofs run SOURCE -- COMMAND` works without a mount")

// CheckDevice says why this user cannot use FUSE, or returns nil.
func CheckDevice() error {
	if runtime.GOOS != "linux" {
		return errNotLinux
	}
	file, err := os.OpenFile(device, os.O_RDWR, 0)
	switch {
	case err == nil:
		return file.Close()
	case errors.Is(err, fs.ErrPermission):
		return message.WithHint(errors.New(device+" is closed to this user"),
			"`sudo chmod 666 %s` gives it its usual mode; a container needs `--device %[1]s`", device)
	}
	return message.WithHint(fmt.Errorf("FUSE is unavailable: %w", err),
		"run `sudo modprobe fuse`; a container needs `--device %s --cap-add SYS_ADMIN`; `envofs run SOURCE -- COMMAND` needs no FUSE", device)
}

// Fusermount finds the helper through which an ordinary user mounts, where
// go-fuse looks for it.
func Fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", message.WithHint(errors.New("fusermount3 is not installed"), "install the fuse3 package, as in `sudo apt-get install fuse3`")
}

// Check says why this user cannot mount, as far as that can be told without
// trying. shared is for a mount that lets other users in.
func Check(shared bool) error {
	if err := CheckDevice(); err != nil || os.Geteuid() == 0 {
		return err
	}
	if _, err := Fusermount(); err != nil || !shared {
		return err
	}
	conf, err := os.ReadFile(fuseConf)
	allows := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "user_allow_other") }
	if !errors.Is(err, fs.ErrPermission) && !slices.ContainsFunc(strings.Split(string(conf), "\n"), allows) {
		return message.WithHint(errors.New("--allow-uid needs user_allow_other in "+fuseConf),
			"add it with `echo user_allow_other | sudo tee -a %s`", fuseConf)
	}
	return nil
}

// ErrRefused means that the kernel or fusermount3 would not mount.
var ErrRefused = errors.New("the mount was refused")

// Refused explains a mount that failed although Check passed.
func Refused(point string, err error) error {
	err = fmt.Errorf("%w at %s: %s", ErrRefused, point, strings.TrimSpace(err.Error()))
	if os.Geteuid() == 0 {
		return message.WithHint(err, "root in a container needs `--cap-add SYS_ADMIN`, and an AppArmor profile that allows mounts")
	}
	return message.WithHint(err, "you must be able to write to that directory, and fusermount3 must be setuid root; "+
		"AppArmor may limit it to paths below your home, /mnt, /media, /tmp and /run/user (see /etc/apparmor.d/fusermount3)")
}

// Unlisted explains a mount that the kernel made, but does not list as ours.
// No command could find it again.
func Unlisted(point string) error {
	return message.WithHint(fmt.Errorf("%w at %s: this kernel's mount table does not show it as envofs, as under gVisor", ErrRefused, point),
		"`envofs run SOURCE -- COMMAND` works without a mount")
}

// IsGenericOption holds for a mount option that is meant for mount(8) or systemd, or for
// any filesystem. The view is always read-only, nosuid and nodev.
func IsGenericOption(name string) bool {
	switch strings.TrimPrefix(name, "no") {
	case "", "defaults", "auto", "fail", "_netdev", "comment", "user", "users", "owner", "group", "ro", "rw",
		"suid", "dev", "exec", "sync", "async", "dirsync", "atime", "diratime", "relatime", "strictatime", "lazytime":
		return true
	}
	return strings.HasPrefix(strings.ToLower(name), "x-")
}
