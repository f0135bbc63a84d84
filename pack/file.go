package pack

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// Input past these limits is refused before memory is allocated for it.
const (
	MaxSize         = 2 << 30            // a bundle, or the files of a pack together
	MaxSecretsSize  = 1 << 20            // the env file, and the auth payload
	maxBoxSize      = 2 * MaxSecretsSize // leaves room for base64
	maxManifestSize = 16 << 20
	maxFiles        = 1_000_000
	maxPathLength   = 4096
	maxPathDepth    = 64
	maxNameLength   = 255
)

var (
	// ErrTooLarge is returned for input past MaxSize.
	ErrTooLarge         = fmt.Errorf("it is larger than the limit of %d GiB", MaxSize>>30)
	errTooManyFiles     = fmt.Errorf("it has more than the limit of %d files", maxFiles)
	errManifestTooLarge = fmt.Errorf("%s is larger than the limit of %d MiB", ManifestFile, maxManifestSize>>20)
)

func errBoxTooLarge(name string) error {
	return fmt.Errorf("%s holds more than the limit of %d MiB", name, MaxSecretsSize>>20)
}

// A File is one file of a pack.
type File struct {
	// Path is relative to the pack and slash-separated. One that ends in a
	// slash is an empty directory, which a bundle cannot carry.
	Path       string
	Executable bool
	Content    crypto.Sealed
}

// IsDir reports whether f stands for an empty directory.
func (f File) IsDir() bool { return strings.HasSuffix(f.Path, "/") }

// A Header describes a File.
type Header struct {
	Path       string
	Executable bool
	Size       int
}

// IsDir reports whether h stands for an empty directory.
func (h Header) IsDir() bool { return strings.HasSuffix(h.Path, "/") }

func (f File) header() Header { return Header{f.Path, f.Executable, f.Content.Len()} }

// text puts the content on the heap, so it is for a file that holds no plaintext secret.
func (f File) text() []byte {
	text := make([]byte, f.Content.Len())
	_, _ = f.Content.ReadAt(text, 0) // memory cannot fail to be read
	return text
}

// HasFile reports whether files holds more than empty directories.
func HasFile(files []File) bool {
	return slices.ContainsFunc(files, func(f File) bool { return !f.IsDir() })
}

func (h Header) mode() fs.FileMode {
	if h.Executable {
		return 0o755
	}
	return 0o644
}

// ValidName reports whether name is a single path element.
func ValidName(name string) bool {
	if name == "" || name == "." || name == ".." || len(name) > maxNameLength {
		return false
	}
	return !strings.Contains(name, "/") && !strings.Contains(name, "\x00") // much quicker than ContainsAny
}

func checkPath(path string) error {
	if len(path) > maxPathLength {
		return fmt.Errorf("the path %.60q… is longer than the limit of %d bytes", path, maxPathLength)
	}
	if strings.Count(path, "/") >= maxPathDepth {
		return fmt.Errorf("the path %.60q… is deeper than the limit of %d levels", path, maxPathDepth)
	}
	for name := range strings.SplitSeq(path, "/") {
		if len(name) > maxNameLength {
			return fmt.Errorf("the name %.60q… is longer than the limit of %d bytes", name, maxNameLength)
		}
		if !ValidName(name) {
			return fmt.Errorf(`the path %.200q is unsafe: it starts with "/" or has a NUL, "..", "." or an empty part`, path)
		}
	}
	return nil
}

// sortFiles sorts files by path and checks that they can form one tree.
func sortFiles(files []File) error {
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	var size int64
	// A path sorts before every path that it is a prefix of, and those follow
	// it without a gap. So only the current chain of prefixes can clash.
	var prefixes []string
	for _, f := range files {
		for len(prefixes) > 0 && !strings.HasPrefix(f.Path, prefixes[len(prefixes)-1]) {
			prefixes = prefixes[:len(prefixes)-1]
		}
		if len(prefixes) > 0 {
			last := prefixes[len(prefixes)-1]
			if last == f.Path {
				return fmt.Errorf("the path %q appears twice", last)
			}
			if f.Path[len(last)] == '/' {
				return fmt.Errorf("the path %q is both a file and a directory", last)
			}
		}
		prefixes = append(prefixes, f.Path)
		size += int64(f.Content.Len())
	}
	return checkLimits(len(files), size)
}

func checkLimits(files int, size int64) error {
	switch {
	case files > maxFiles:
		return errTooManyFiles
	case size > MaxSize:
		return ErrTooLarge
	}
	return nil
}
