// Package source turns the SOURCE of a command into a pack, and into its newer
// versions. It also keeps the stores that `envofs pack` writes to, and the record
// of the versions that this machine has seen.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/secret/shape"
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

// A Spec is a resolved SOURCE, in a form that can be sent to a server. It does
// not depend on the current directory.
type Spec struct {
	Kind Kind
	// Path is absolute. A Registry has none.
	Path string
	// Ref is set for a Store and a Registry, and for a BundleFile that was
	// saved from a registry.
	Ref pack.Ref
	// Number is the N of REF@N in the Store, or 0 for the newest version.
	Number   int
	Registry registry.Settings
}

// A source is the behaviour of one Kind.
type source interface {
	describe() description
	// open reads the version that the source holds now.
	open(ctx context.Context, r request) (*Offer, error)
	// howToChange is Spec.HowToChange, given the command that packs ref.
	howToChange(ref pack.Ref, command string) string
}

// A description is what there is to know of a source without reading it.
type description struct {
	name       string // for a person
	arg, flags string // to type; the flags are quoted for a shell
	// ref is the name that `envofs pack` changes the source by. It is zero if only
	// the pack's manifest can tell.
	ref pack.Ref
	// locate finds the file or directory that a local source stands for now.
	locate func() (string, error)
	// moves is set if other people can put an older version there. What is read
	// from such a source is remembered.
	moves bool
	// fixed is set for a source that names one version.
	fixed bool
}

func (s Spec) source() source {
	switch s.Kind {
	case PackDir:
		return packDir{s.Path}
	case EnvironmentDir:
		return environmentDir{s.Path}
	case BundleFile:
		return bundleFile{s.Path, s.Ref}
	case Registry:
		return remote{s.Ref, s.Registry}
	}
	return stored{s.Path, s.Ref, s.Number}
}

// Options are the flags that go with a SOURCE.
type Options struct {
	Ref      string // what a bundle file was pushed to
	Registry string
	// Local makes project/environment mean the store, whatever is configured.
	Local bool
}

// Resolve says what arg means: a path if one exists, else project/environment,
// with or without @N.
func Resolve(arg string, options Options) (Spec, error) {
	info, err := os.Stat(arg)
	if err == nil {
		return resolvePath(arg, info, options)
	}
	if !disk.IsAbsent(err) && !errors.Is(err, syscall.ENOTCONN) {
		return Spec{}, err
	}
	spec, err := ParseStored(arg)
	switch {
	case err != nil:
		return Spec{}, message.WithHint(fmt.Errorf("%q does not exist, and is not PROJECT/ENVIRONMENT", shape.Shorten(arg)),
			"SOURCE is a pack directory, an environment directory, a bundle file, or a name such as acme/dev or acme/dev@3")
	case options.Ref != "":
		return Spec{}, errRefNeedsBundle
	case options.Local || spec.Number > 0:
		return spec, nil
	}
	settings, configured, err := registry.Resolve(options.Registry)
	if err != nil || !configured {
		return spec, err
	}
	return InRegistry(spec.Ref, settings), nil
}

// ParseStored reads REF or REF@N as a place in the local store.
func ParseStored(arg string) (Spec, error) {
	name, version, numbered := strings.Cut(arg, "@")
	ref, err := pack.ParseRef(name)
	if err != nil {
		return Spec{}, err
	}
	spec := InStore(ref)
	if numbered {
		spec.Number, err = strconv.Atoi(strings.TrimPrefix(version, "v"))
		if err != nil || spec.Number < 1 {
			return Spec{}, fmt.Errorf("what follows %v@ is not the number of a version", ref)
		}
	}
	return spec, nil
}

// InStore returns the Spec of a ref in the local store.
func InStore(ref pack.Ref) Spec { return Spec{Kind: Store, Path: LocalStore().Dir(ref), Ref: ref} }

// InRegistry returns the Spec of a ref in a registry.
func InRegistry(ref pack.Ref, settings registry.Settings) Spec {
	return Spec{Kind: Registry, Ref: ref, Registry: settings}
}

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

// String names the source for a person.
func (s Spec) String() string { return s.source().describe().name }

// Is reports whether name is the String of this source, by whatever path.
func (s Spec) Is(name string) bool {
	ours, _ := os.Stat(s.String())
	theirs, _ := os.Stat(name)
	return name == s.String() || os.SameFile(ours, theirs)
}

// Arg is what to type for this source.
func (s Spec) Arg() string { return s.source().describe().arg }

// Command is what to type for this source after a command's name, flags included.
func (s Spec) Command() string {
	d := s.source().describe()
	return message.ForShell(d.arg) + d.flags
}

// Fixed reports whether the source names one version, and not the newest of several.
func (s Spec) Fixed() bool { return s.source().describe().fixed }

// InLocalStore reports whether the source is REF or REF@N in the local store.
func (s Spec) InLocalStore() bool {
	_, is := s.source().(stored)
	return is
}

// NewerInStore words a State's NewerInStore, and what to do about it, if anything.
func (s Spec) NewerInStore(number int) (news, fix string) {
	if _, isRegistry := s.source().(remote); isRegistry {
		return fmt.Sprintf("v%d in the local store is not pushed", number),
			fmt.Sprintf("publish it with `envofs push %v`, then run `envofs refresh`", s.Ref)
	}
	return fmt.Sprintf("the local store holds a newer pack, v%d", number), ""
}

// HowToChange says how to make the next version of m appear in this source,
// given the flags that `envofs pack` needs for the change.
func (s Spec) HowToChange(m pack.Manifest, flags string) string {
	ref := s.refOf(m)
	return s.source().howToChange(ref, fmt.Sprintf("envofs pack %s %s", message.ForShell(ref.String()), flags))
}

// refOf returns the name that a pack from this source has in a store.
func (s Spec) refOf(m pack.Manifest) pack.Ref {
	if ref := s.source().describe().ref; !ref.IsZero() {
		return ref
	}
	return m.Ref()
}

// PlainDir returns the directory that the source stands for, if that is a pack
// directory, whose manifest can be read without a key. Otherwise it returns "".
func (s Spec) PlainDir() (string, error) {
	locate := s.source().describe().locate
	if locate == nil {
		return "", nil
	}
	dir, err := locate()
	if err != nil {
		return "", fmt.Errorf("cannot open %v: %w", s, err)
	}
	if !pack.IsPackDir(dir) || pack.IsSealed(dir) {
		return "", nil
	}
	return dir, nil
}
