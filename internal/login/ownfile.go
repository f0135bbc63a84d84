package login

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

const maxLinks = 40 // as in the kernel

var (
	errOurLink  = errors.New("it is a link to a login that envofs serves, which has no refresh token")
	errNotAFile = errors.New("it is not a regular file")
	errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", pack.MaxSecretsSize>>20)
	errShared   = errors.New("renewing it would log you out")
)

// followLinks returns the file that path leads to, unless that is in a mount.
// It never touches that mount, whose server may be this process, or dead.
func followLinks(path string) (string, error) {
	for range maxLinks {
		if strings.HasSuffix("/"+filepath.Dir(path), "/secrets/auth") {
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

// readOwnFile returns the content of a credential file of the user's.
func readOwnFile(path string) (content crypto.Sealed, err error) {
	if path, err = followLinks(path); err != nil {
		return content, err
	}
	file, _, err := disk.OpenRegular(path)
	if errors.Is(err, disk.ErrNotRegular) {
		return content, errNotAFile
	}
	if err != nil {
		return content, err
	}
	defer file.Close()
	crypto.Discreetly(func() {
		var text *crypto.Secret
		text, err = crypto.ReadSecret(file, pack.MaxSecretsSize)
		if err == nil {
			defer text.Close()
			content = crypto.Seal(text.Bytes())
		}
	})
	if errors.Is(err, crypto.ErrTooLong) {
		err = errTooLarge
	}
	return content, err
}

// checkNotShared fails if a harness on this machine holds the refresh token, and
// so would be logged out when it is spent. It looks at target and wherever a known
// harness keeps its login, but not at writtenBack, which will get the new token.
func checkNotShared(refresh crypto.Sealed, target, writtenBack string) error {
	paths := []string{target}
	for _, p := range harness.Providers {
		paths = append(paths, p.Path)
	}
	for _, path := range paths {
		path = disk.ExpandHome(path)
		if !filepath.IsAbs(path) || leadsTo(path, writtenBack) {
			continue
		}
		content, err := readOwnFile(path)
		switch {
		case disk.IsAbsent(err) || errors.Is(err, errOurLink) || errors.Is(err, errNotAFile):
		case err != nil:
			return message.WithHint(fmt.Errorf("cannot tell whether %s holds the same refresh token: %w", message.ForTerminal(path), err),
				"make that file readable, or remove it")
		case contains(content, refresh):
			return message.WithHint(fmt.Errorf("%s holds the same refresh token, so %w", message.ForTerminal(path), errShared),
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
	withPlain(content, func(haystack []byte) {
		withPlain(token, func(needle []byte) { found = bytes.Contains(haystack, needle) })
	})
	return found
}

// checkWritable finds out whether the file at path could be replaced, and changes nothing.
func checkWritable(path string) error {
	const size = 32 << 10 // more than a record or a credential file needs
	staged, err := disk.Stage(path, make([]byte, size), 0o600)
	if err != nil {
		return err
	}
	staged.Discard()
	return nil
}
