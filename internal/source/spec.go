// Package source turns the SOURCE of a command into a pack, and into its newer
// versions.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/store"
	"github.com/envofs/envofs/pack"
)

// A Kind is a place that packs come from.
type Kind string

// The kinds of source.
const (
	PackDir        Kind = "pack directory"
	EnvironmentDir Kind = "environment directory"
	BundleFile     Kind = "bundle file"
	Store          Kind = "local store"
	Registry       Kind = "registry"
)

// A Spec is a resolved SOURCE. It does not depend on the current directory.
type Spec struct {
	Kind Kind
	// Path is absolute. A Registry has none.
	Path string
	// Ref is set for a Store and a Registry, and for a BundleFile that was
	// saved from a registry.
	Ref      pack.Ref
	Registry registry.Settings
}

// Options are the flags that go with a SOURCE.
type Options struct {
	Ref      string // what a bundle file was pushed to
	Registry string
	// Local makes project/environment mean the store, whatever is configured.
	Local bool
}

// Resolve says what arg means: a path if one exists, else project/environment.
func Resolve(arg string, options Options) (Spec, error) {
	info, err := os.Stat(arg)
	if err == nil {
		return resolvePath(arg, info, options)
	}
	ref, notRef := pack.ParseRef(arg)
	switch absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENOTCONN); {
	case !absent:
		return Spec{}, err
	case notRef != nil:
		return Spec{}, hint.With(fmt.Errorf("%q does not exist, and is not PROJECT/ENVIRONMENT", shorten(arg)),
			"SOURCE is a pack directory, an environment directory, a bundle file, or a name such as acme/dev")
	case options.Ref != "":
		return Spec{}, errRefNeedsBundle
	case options.Local:
		return InStore(ref), nil
	}
	settings, configured, err := registry.Resolve(options.Registry)
	if err != nil || !configured {
		return InStore(ref), err
	}
	return Spec{Kind: Registry, Ref: ref, Registry: settings}, nil
}

// InStore returns the Spec of a ref in the local store.
func InStore(ref pack.Ref) Spec { return Spec{Kind: Store, Path: store.Dir(ref), Ref: ref} }

var errRefNeedsBundle = errors.New("--ref goes with a bundle file that was saved from a registry, and SOURCE is none")

func resolvePath(arg string, info fs.FileInfo, options Options) (Spec, error) {
	path, err := disk.Absolute(arg)
	switch {
	case err != nil:
		return Spec{}, err
	case !info.IsDir() && options.Ref != "":
		ref, err := pack.ParseRef(options.Ref)
		return Spec{Kind: BundleFile, Path: path, Ref: ref}, err
	case !info.IsDir():
		return Spec{Kind: BundleFile, Path: path}, nil
	case options.Ref != "":
		return Spec{}, errRefNeedsBundle
	case pack.IsPackDir(path):
		return Spec{Kind: PackDir, Path: path}, nil
	}
	return Spec{Kind: EnvironmentDir, Path: path}, nil
}

// shorten keeps a key that was typed in the wrong place out of a message.
func shorten(arg string) string {
	if len(arg) >= 64 && !strings.Contains(arg, "/") {
		return arg[:4] + "…"
	}
	return arg
}

// String names the source for a person.
func (s Spec) String() string {
	switch s.Kind {
	case Store:
		return fmt.Sprintf("%v in the local store", s.Ref)
	case Registry:
		return fmt.Sprintf("%v at %v", s.Ref, s.Registry)
	}
	return s.Path
}

// Is reports whether name is the String of this source, by whatever path.
func (s Spec) Is(name string) bool {
	ours, _ := os.Stat(s.String())
	theirs, _ := os.Stat(name)
	return name == s.String() || os.SameFile(ours, theirs)
}

// Command is what to type for this source after a command's name, flags included.
func (s Spec) Command() string {
	switch words := quote.Shell(s.Arg()); {
	case s.Kind == Registry:
		return words + " --registry " + quote.Shell(fmt.Sprint(s.Registry))
	case s.Kind == BundleFile && !s.Ref.IsZero():
		return words + " --ref " + s.Ref.String()
	default:
		return words
	}
}

// Arg is what to type for this source.
func (s Spec) Arg() string {
	if s.Kind == Store || s.Kind == Registry {
		return s.Ref.String()
	}
	return s.Path
}

// ErrNoPack means that a directory or the store holds no version yet.
var ErrNoPack = errors.New("no pack is there")

// Locate returns the pack directory or bundle file that a local source stands
// for at this moment.
func (s Spec) Locate() (string, error) {
	if s.Kind == PackDir || s.Kind == BundleFile {
		return s.Path, nil
	}
	versions, err := pack.ListVersions(s.Path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist), versions.Newest != "":
		return versions.Newest, err
	case err != nil && s.Kind != Store:
		return "", hint.With(errors.New("that directory is gone"), "if it has moved, run `envofs down` and mount it from its new place")
	case s.Kind == Store:
		return "", hint.With(fmt.Errorf("%w, and no such path exists", ErrNoPack),
			"make one with `envofs pack %v --from-env FILE`, or name a registry with --registry or ENVO_REGISTRY", s.Ref)
	}
	return "", fmt.Errorf("%w: it has neither a %s nor a finished version such as v1", ErrNoPack, pack.ManifestFile)
}

// HowToChange says how to make the next version of m appear in this source,
// given the flags that `envofs pack` needs for the change.
func (s Spec) HowToChange(m pack.Manifest, flags string) string {
	ref := m.Ref()
	if !s.Ref.IsZero() && s.Kind != BundleFile {
		ref = s.Ref
	}
	command := fmt.Sprintf("envofs pack %s %s", quote.Shell(ref.String()), flags)
	storeDir, inAStore := strings.CutSuffix(s.Path, "/"+ref.String())
	switch {
	case s.Kind == Store:
		return fmt.Sprintf("run `%s`, then `envofs refresh`", command)
	case s.Kind == Registry:
		return fmt.Sprintf("run `%s` and `envofs push %v` where the pack is made, then `envofs refresh`", command, ref)
	case s.Kind == EnvironmentDir && inAStore:
		return fmt.Sprintf("run `%s --store %s`, then `envofs refresh`", command, quote.Shell(storeDir+"/"))
	case s.Kind == PackDir:
		return fmt.Sprintf("run `%s` (or envo's equivalent) where the pack is made, and mount the new version", command)
	}
	return fmt.Sprintf("run `%s` (or envo's equivalent) where the pack is made, bring the new version to %s, then run `envofs refresh`",
		command, quote.Shell(s.Path))
}
