package keys

import (
	"os"
	"strings"

	"github.com/envofs/envofs/internal/disk"
)

// Rereadable returns the absolute path of a key file, or "" if it cannot be read a
// second time, as stdin and <(…) cannot.
func Rereadable(file string) (string, error) {
	info, err := os.Stat(file)
	regular := err == nil && info.Mode().IsRegular()
	if !regular || strings.HasPrefix(file, "/dev/fd/") {
		return "", nil
	}
	return disk.Absolute(file)
}
