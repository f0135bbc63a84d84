package workdir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// below returns path relative to dir, if it is inside.
func below(dir, path string) (string, bool) {
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// pending is the suffix under which a file or link is prepared. It is fixed, so
// that one which a crash left behind can be found.
const pending = ".envofs-new"

// replaceFile gives path new content, whole or not at all. An existing file
// keeps its mode, and its owner if that is in our power.
func replaceFile(path string, content []byte, perm fs.FileMode) error {
	if err := ignoreAbsent(os.Remove(path + pending)); err != nil {
		return err
	}
	file, err := os.OpenFile(path+pending, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if old, absent := os.Stat(path); absent == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid))
		_ = file.Chmod(old.Mode())
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(path+pending, path)
	}
	if err != nil {
		_ = os.Remove(path + pending)
	}
	return err
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
