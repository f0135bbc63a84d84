package scan

import (
	"errors"
	"io/fs"
	"os"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/xdg"
)

// Transcripts returns the folders in which this user's agents keep conversations.
func Transcripts() (present []string) {
	for _, h := range harness.All {
		for _, path := range h.Transcripts {
			unset := false
			path = xdg.Expand(os.Expand(path, func(name string) string {
				unset = os.Getenv(name) == ""
				return os.Getenv(name)
			}))
			if _, err := os.Stat(path); !unset && !errors.Is(err, fs.ErrNotExist) {
				present = append(present, path)
			}
		}
	}
	return present
}
