package author

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/pack"
)

// stageBundle writes p's bundle beside path, ready to take its place.
func stageBundle(path string, p *pack.Pack, key *crypto.Key) (*renameio.PendingFile, error) {
	if !replaceable(path) {
		return nil, hint.With(errors.New("something that is not a bundle has that name"), "give --bundle another file name")
	}
	blob, err := p.Bundle(key, pack.Ref{})
	if err != nil {
		return nil, err
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(blob); err != nil {
		_ = file.Cleanup() // the first error says more
		return nil, err
	}
	return file, nil
}

// replaceable reports whether path is free, empty or an earlier bundle, and so
// not an env file or a key that was named by mistake.
func replaceable(path string) bool {
	const start = `{"format":"envo-secretbox-`
	info, err := os.Stat(path)
	if err != nil {
		return true // if it is not simply absent, writing will say why
	} else if !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, int64(len(start))))
	return err == nil && strings.HasPrefix(start, string(head))
}
