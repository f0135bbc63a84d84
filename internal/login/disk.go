package login

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/durable"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

const (
	maxLinks = 40 // as in the kernel
	// probeSize is more than a record or a credential file needs.
	probeSize = 32 << 10
)

var errOurLink = errors.New("it is a link to a login that envofs serves, which has no refresh token")

// followLinks returns the file that path leads to, unless that is in a mount.
// It never touches that mount, whose server may be this process, or dead.
func followLinks(path string) (string, error) {
	for range maxLinks {
		if matched, _ := filepath.Match("secrets/auth/*", lastElements(path, 3)); matched {
			return "", errOurLink
		}
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // no link; opening it reports anything else
		}
		if !filepath.IsAbs(target) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return "", syscall.ELOOP
}

func lastElements(path string, n int) string {
	elements := strings.Split(path, "/")
	return strings.Join(elements[max(len(elements)-n, 0):], "/")
}

// readOwnFile returns the content of a credential file of the user's.
func readOwnFile(path string) (content crypto.Sealed, err error) {
	if path, err = followLinks(path); err != nil {
		return content, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return content, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return content, cmp.Or(err, errNotAFile)
	}
	crypto.Discreetly(func() {
		var text *crypto.Secret
		if text, err = crypto.ReadSecret(file, pack.MaxSecretsSize); err == nil {
			defer text.Close()
			content = crypto.Seal(text.Bytes())
		}
	})
	if errors.Is(err, crypto.ErrTooLong) {
		err = fmt.Errorf("it is larger than the limit of %d MiB", pack.MaxSecretsSize>>20)
	}
	return content, err
}

var (
	errNotAFile = errors.New("it is not a regular file")
	errShared   = errors.New("renewing it would log you out")
)

// checkNotShared fails if a harness on this machine holds the refresh token:
// in the file at target, or where any known harness keeps its login. The file
// that a credential was captured from does not count unless it is one of those,
// since no harness reads a login that was made for the purpose. Nor does
// writtenBack, the file that will be given the new token.
func checkNotShared(refresh crypto.Sealed, target, writtenBack string) error {
	paths := []string{target}
	for _, p := range harness.Providers {
		paths = append(paths, p.Path)
	}
	for _, path := range paths {
		if path = xdg.Expand(path); !filepath.IsAbs(path) || leadsTo(path, writtenBack) {
			continue
		}
		content, err := readOwnFile(path)
		switch {
		case isAbsent(err) || errors.Is(err, errOurLink) || errors.Is(err, errNotAFile):
		case err != nil:
			return hint.With(fmt.Errorf("cannot tell whether %s holds the same refresh token: %w", quote.Terminal(path), err),
				"make that file readable, or remove it")
		case contains(content, refresh):
			return hint.With(fmt.Errorf("%s holds the same refresh token, so %w", quote.Terminal(path), errShared),
				"make a separate login, and pack it with `envofs pack --auth PROVIDER=PATH --renewable`")
		}
	}
	return nil
}

func leadsTo(path, file string) bool {
	path, err := followLinks(path)
	if err != nil {
		return false
	}
	a, _ := os.Lstat(path)
	b, _ := os.Lstat(file)
	return os.SameFile(a, b)
}

func contains(content, token crypto.Sealed) (found bool) {
	crypto.Discreetly(func() {
		var haystack, needle crypto.Secret
		defer haystack.Close()
		defer needle.Close()
		found = bytes.Contains(content.AppendTo(&haystack), token.AppendTo(&needle))
	})
	return found
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// replaceFile writes a private file atomically and durably.
func replaceFile(path string, content []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return durable.Sync(dir)
}

// probe finds out whether replaceFile would work, and changes nothing.
func probe(path string) error {
	file, err := renameio.TempFile(filepath.Dir(path), path)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, probeSize))
	return cmp.Or(err, file.Sync(), file.Cleanup())
}
