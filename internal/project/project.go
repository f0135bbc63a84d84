// Package project is envofs.toml, the committed file that says which environment
// a repository uses.
//
// The file comes with a clone, so it could ask for any environment that the user
// can open, or send their token to any registry. It therefore counts only once the
// user has approved it.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A Project is a directory with a project file. The zero Project stands for none,
// and changes nothing in a command.
type Project struct {
	Settings
	Dir string
	raw []byte
}

// ErrNone means that a command names no environment, and has no project to ask.
var ErrNone = message.WithHint(errors.New("no environment is named, and there is no "+FileName+" in this directory or above it"),
	"name one, such as acme/dev, or write the file with `envofs init acme/dev`")

// Locate returns the nearest directory at or above dir that has a project file, or "".
func Locate(dir string) string { return LocateBelow("", dir) }

// LocateBelow is Locate for a search that ends when it comes to top.
func LocateBelow(top, dir string) string {
	dir, err := disk.Absolute(dir)
	if err != nil {
		return ""
	}
	for dir != top {
		if _, err := os.Lstat(filepath.Join(dir, FileName)); err == nil {
			return dir
		}
		if dir == "/" {
			break
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

// Read returns the nearest project at or above dir, whether or not it is approved.
func Read(dir string) (p Project, err error) {
	dir = Locate(dir)
	if dir == "" {
		return Project{}, ErrNone
	}
	p.Dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return Project{}, err
	}
	p.raw, err = disk.ReadRegular(p.Path(), maxFileSize, errors.New("it is larger than 64 KiB"))
	if err == nil {
		p.Settings, err = parse(p.raw)
	}
	if err == nil {
		err = p.checkSource()
	}
	if err != nil {
		return Project{}, fmt.Errorf("%s: %w", p.Path(), err)
	}
	return p, nil
}

// Path returns the path of the project file.
func (p Project) Path() string { return filepath.Join(p.Dir, FileName) }

// isRef reports whether source is PROJECT/ENV. Only its text decides, so that a
// later commit cannot change its meaning by adding a file of that name.
func isRef(text string) bool {
	_, err := source.ParseStored(text)
	return err == nil && !strings.HasSuffix(text, ".envopack")
}

// sourcePath returns the absolute path of a source that is no ref.
func (p Project) sourcePath() string {
	if path := disk.ExpandHome(p.Source); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.Dir, p.Source)
}

func (p Project) checkSource() error {
	if !isRef(p.Source) {
		return nil
	}
	if info, err := os.Stat(p.sourcePath()); err == nil && info.Mode().IsRegular() {
		return message.WithHint(fmt.Errorf("the source %s is both the name of an environment and a file", p.Source),
			"write \"./%s\" for the file, or rename the file", p.Source)
	}
	return nil
}

// Owns reports whether a command's SOURCE or REF means the project's environment.
// An empty one does.
func (p Project) Owns(arg string) bool {
	if p.Source == "" || arg == "" {
		return p.Source != ""
	}
	if isRef(p.Source) {
		name, _, _ := strings.Cut(arg, "@")
		own, _, _ := strings.Cut(p.Source, "@")
		return name == own
	}
	named, _ := os.Stat(arg)
	own, _ := os.Stat(p.sourcePath())
	return os.SameFile(named, own)
}

// Options completes the flags that go with arg. The project's registry serves every
// environment, and its other settings only its own.
func (p Project) Options(arg string, flags source.Options) source.Options {
	flags.Registry = cmp.Or(flags.Registry, p.Registry)
	if p.Owns(arg) {
		flags.Trust = cmp.Or(flags.Trust, p.Trust)
		flags.Require = p.Require
	}
	return flags
}

// Resolve is source.Resolve, where an empty arg means the project's source.
func (p Project) Resolve(arg string, flags source.Options) (source.Spec, error) {
	options := p.Options(arg, flags)
	switch {
	case arg != "":
		return source.Resolve(arg, options)
	case isRef(p.Source):
		return source.ResolveRef(p.Source, options)
	}
	if _, err := os.Stat(p.sourcePath()); disk.IsAbsent(err) {
		return source.Spec{}, message.WithHint(fmt.Errorf("%s does not exist, and %s names it as the source", p.sourcePath(), FileName),
			"`envofs pack PROJECT/ENV --from-env FILE --bundle %s` makes it", message.ForShell(p.sourcePath()))
	}
	return source.Resolve(p.sourcePath(), options)
}

// Ref returns the name of the project's environment. If the source is a path, only
// its pack can tell, and open is asked for that.
func (p Project) Ref(open func(source.Spec) (*pack.Pack, error)) (pack.Ref, error) {
	if isRef(p.Source) {
		spec, err := source.ParseStored(p.Source)
		return spec.Ref, err
	}
	spec, err := p.Resolve("", source.Options{})
	if err != nil {
		return pack.Ref{}, err
	}
	opened, err := open(spec)
	if err != nil {
		return pack.Ref{}, err
	}
	return opened.Manifest.Ref(), nil
}

// Bundle returns the path of the project's source if that is a bundle file, and otherwise "".
func (p Project) Bundle() string {
	if p.Source == "" || isRef(p.Source) {
		return ""
	}
	if info, err := os.Stat(p.sourcePath()); err == nil && info.IsDir() {
		return ""
	}
	return p.sourcePath()
}

// BundleHolds reports whether the project's source is a bundle file of that environment.
func (p Project) BundleHolds(ref pack.Ref, open func(source.Spec) (*pack.Pack, error)) (bool, error) {
	if _, err := os.Stat(p.Bundle()); disk.IsAbsent(err) {
		return false, nil
	}
	own, err := p.Ref(open)
	return err == nil && own == ref, err
}
