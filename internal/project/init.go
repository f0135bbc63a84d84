package project

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack/envfile"
)

// A TrustFinder returns the trust line of a project's environment, or "" if it has none.
type TrustFinder func(Project) string

// Init writes a project file in the current directory, and does not approve it. The
// source, the registry and the trust line have defaults. To a file that is there
// already, it only gives the latest trust line, and may find nothing to write.
func Init(s Settings, findTrust TrustFinder) (p Project, written bool, err error) {
	p.Settings = s
	p.Dir, err = disk.Absolute("")
	if err != nil {
		return p, false, err
	}
	if _, err := os.Lstat(p.Path()); err == nil {
		return renewTrust(p, findTrust)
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
			return p, false, err
		}
		if configured {
			p.Registry = settings.URL
		}
	}
	if err := errors.Join(p.tidy(), p.checkSource()); err != nil {
		return p, false, fmt.Errorf("cannot write %s: %w", FileName, err)
	}
	if p.Trust == "" {
		p.Trust = findTrust(p)
	}
	p.raw = p.text()
	err = disk.Create(p.Path(), 0o644, func(w io.Writer) error {
		_, err := w.Write(p.raw)
		return err
	})
	return p, err == nil, err
}

// renewTrust gives an approved file the latest trust line, if no other change is asked
// for. findTrust holds the environment to the file's old line, so that cannot lead astray.
func renewTrust(asked Project, findTrust TrustFinder) (_ Project, written bool, _ error) {
	errExists := message.WithHint(fmt.Errorf("%s exists already", asked.Path()), "read or edit it, and approve it with `envofs allow`")
	p, err := Read(asked.Dir)
	if err == nil && !p.Owns(asked.Source) {
		return p, false, message.WithHint(fmt.Errorf("%s exists already, and names %s", asked.Path(), p.Source),
			"to change that, put source = %q in it, and approve it with `envofs allow`", asked.Source)
	}
	asksForMore := asked.Registry != "" || len(asked.Harness)+len(asked.Require) > 0
	if err != nil || asksForMore || !p.Approved() {
		return p, false, errExists
	}
	latest := asked.Trust
	if latest == "" {
		latest = findTrust(p)
	}
	switch {
	case latest == "" || latest == p.Trust:
		return p, false, nil
	case p.Trust == "":
		p.raw = fmt.Appendf(bytes.TrimRight(p.raw, "\r\n"), "\ntrust = %q\n", latest)
	default:
		p.raw = bytes.ReplaceAll(p.raw, []byte(p.Trust), []byte(latest))
	}
	p.Settings, err = parse(p.raw)
	if err != nil || p.Trust != latest { // as for a file in UTF-16
		return p, false, errExists
	}
	err = disk.Replace(p.Path(), p.raw, 0o644)
	return p, err == nil, err
}

// nameAfter makes a project's name of a directory's.
func nameAfter(dir string) string {
	words := strings.FieldsFunc(dir, func(r rune) bool { return r != '.' && !envfile.ValidName(string(r)) })
	if name := strings.Join(words, "-"); envfile.ValidName(name) {
		return name
	}
	return "project"
}
