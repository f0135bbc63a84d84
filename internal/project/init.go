package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack/envfile"
)

// Init writes a project file in the current directory, and does not approve it.
// The source and the registry have defaults.
func Init(s Settings) (p Project, err error) {
	p.Settings = s
	p.Dir, err = disk.Absolute("")
	if err != nil {
		return p, err
	}
	if p.Source == "" {
		p.Source = nameAfter(filepath.Base(p.Dir)) + "/dev"
	}
	if relative, err := filepath.Rel(p.Dir, p.Source); err == nil && filepath.IsLocal(relative) {
		p.Source = "./" + relative // an absolute path would not hold in a clone
	}
	if p.Registry == "" && isRef(p.Source) {
		settings, configured, err := registry.Resolve("")
		if err != nil {
			return p, err
		}
		if configured {
			p.Registry = settings.URL
		}
	}
	if err := errors.Join(p.tidy(), p.checkSource()); err != nil {
		return p, fmt.Errorf("cannot write %s: %w", FileName, err)
	}
	p.raw = p.text()
	err = disk.Create(p.Path(), 0o644, func(w io.Writer) error {
		_, err := w.Write(p.raw)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		return p, message.WithHint(fmt.Errorf("%s exists already", p.Path()), "read or edit it, and approve it with `envofs allow`")
	}
	return p, err
}

// nameAfter makes a project's name of a directory's.
func nameAfter(dir string) string {
	words := strings.FieldsFunc(dir, func(r rune) bool { return r != '.' && !envfile.ValidName(string(r)) })
	if name := strings.Join(words, "-"); envfile.ValidName(name) {
		return name
	}
	return "project"
}
