package secret

import (
	"errors"
	"io/fs"
	"os"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
)

// Transcripts searches the folders in which this user's agents keep
// conversations, and reports whether there are any.
func (s *Scanner) Transcripts() bool {
	s.followLinks = true // people move these folders, or parts of them, and leave a link
	folders := transcriptFolders()
	for _, folder := range folders {
		s.Path(folder)
	}
	return len(folders) > 0
}

func transcriptFolders() (present []string) {
	for _, h := range harness.All {
		for _, path := range h.Transcripts {
			unset := false
			path = disk.ExpandHome(os.Expand(path, func(name string) string {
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
