package disk

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/message"
)

// Absolute is filepath.Abs as the kernel sees it: ".." leads to the parent of
// where a symlink points, whatever $PWD says.
func Absolute(path string) (string, error) {
	if !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd()
		if err != nil {
			return "", message.WithHint(fmt.Errorf("cannot tell the current directory: %w", err), "if it was unmounted or deleted, change to another")
		}
		path = cwd + "/" + path
	}
	if i := strings.LastIndex(path+"/", "/../"); i >= 0 {
		if parent, err := filepath.EvalSymlinks(path[:i+3]); err == nil {
			path = parent + path[i+3:]
		}
	}
	return filepath.Clean(path), nil
}
