// Package source turns the SOURCE of a command into a pack, and into its newer
// versions. It also keeps the stores that `envofs pack` writes to, and the record
// of the versions that this machine has seen.
package source

import (
	"context"
	"fmt"
	"os"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

// A kind names a source's type in a Spec, and in the record of what was seen.
type kind string

const (
	packDirKind        kind = "pack directory"
	environmentDirKind kind = "environment directory"
	bundleFileKind     kind = "bundle file"
	storedKind         kind = "local store"
	remoteKind         kind = "registry"
)

// A Spec is a resolved SOURCE, in a form that can be sent to a server. It does
// not depend on the current directory.
type Spec struct {
	Kind kind
	// Path is absolute. A registry has none.
	Path string
	// Ref is set for the store and a registry, and for a bundle file that was
	// saved from a registry.
	Ref pack.Ref
	// Number is the N of REF@N in the store, or 0 for the newest version.
	Number   int
	Registry registry.Settings
	// Trust names the list of members that the versions must descend from, if any.
	Trust string
	// Require adds to the variables that the pack itself requires.
	Require []string
}

// A source is one place that packs come from. A new kind implements it, and gets a
// case in Spec.source and in Resolve. No other package can name a kind.
type source interface {
	describe() description
	// open reads the version that the source holds now.
	open(ctx context.Context, r request) (*Offer, error)
	// howToChange is Spec.HowToChange, given the command that packs ref.
	howToChange(ref pack.Ref, command string) string
}

// A description is what there is to know of a source without reading it.
type description struct {
	name string // for a person
	// Resolve(arg, options) gives the source back.
	arg     string
	options Options
	// ref is the name that `envofs pack` changes the source by. It is zero if only
	// the pack's manifest can tell.
	ref pack.Ref
	// locate finds the file or directory that a local source stands for now.
	locate func() (string, error)
	// publish is set for a source where other people can put an older version, so
	// that what is read from it must be remembered. It words the command that puts
	// the store's newest version of ref there.
	publish func(ref pack.Ref) string
	// fixed is set for a source that names one version.
	fixed bool
}

func (s Spec) source() source {
	switch s.Kind {
	case packDirKind:
		return packDir{s.Path}
	case environmentDirKind:
		return environmentDir{s.Path}
	case bundleFileKind:
		return bundleFile{s.Path, s.Ref}
	case remoteKind:
		return remote{s.Ref, s.Registry}
	}
	return stored{s.Path, s.Ref, s.Number}
}

func (s Spec) describe() description { return s.source().describe() }

// String names the source for a person.
func (s Spec) String() string { return s.describe().name }

// Is reports whether name is the String of this source, by whatever path.
func (s Spec) Is(name string) bool {
	ours, _ := os.Stat(s.String())
	theirs, _ := os.Stat(name)
	return name == s.String() || os.SameFile(ours, theirs)
}

// Arg is what to type for this source.
func (s Spec) Arg() string { return s.describe().arg }

// Options returns the flags that go with Arg.
func (s Spec) Options() Options { return s.describe().options }

// Command is what to type for this source after a command's name, flags included.
func (s Spec) Command() string {
	command, options := message.ForShell(s.Arg()), s.Options()
	if options.Ref != "" {
		command += " --ref " + options.Ref
	}
	if options.Registry != "" {
		command += " --registry " + message.ForShell(options.Registry)
	}
	return command
}

// Fixed reports whether the source names one version, and not the newest of several.
func (s Spec) Fixed() bool { return s.describe().fixed }

// InLocalStore reports whether the source is REF or REF@N in the local store.
func (s Spec) InLocalStore() bool { return s.Kind == storedKind }

// InRegistry reports whether the source is a ref in a registry.
func (s Spec) InRegistry() bool { return s.Kind == remoteKind }

// NewerInStore says that the local store has a newer version than this source, and
// what to do about it, if anything.
func (s Spec) NewerInStore(number int) (news, fix string) {
	if s.Kind == remoteKind {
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
	if ref := s.describe().ref; !ref.IsZero() {
		return ref
	}
	return m.Ref()
}

// PlainDir returns the directory that the source stands for, if that is a pack
// directory, whose manifest can be read without a key. Otherwise it returns "".
func (s Spec) PlainDir() (string, error) {
	locate := s.describe().locate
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
