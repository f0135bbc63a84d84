package source

import (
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

// Options are the flags that go with a SOURCE.
type Options struct {
	Ref      string // what a bundle file was pushed to
	Registry string
	// Local makes project/environment mean the store, whatever is configured.
	Local bool
	// These two come from a project file, and go into the Spec.
	Trust   string
	Require []string
}

func (s Spec) with(options Options) Spec {
	s.Trust, s.Require = options.Trust, options.Require
	return s
}

// Resolve says what arg means: a path if one exists, else project/environment,
// with or without @N.
func Resolve(arg string, options Options) (Spec, error) {
	info, err := os.Stat(arg)
	if err == nil {
		spec, err := resolvePath(arg, info, options)
		return spec.with(options), err
	}
	if !disk.IsAbsent(err) && !errors.Is(err, syscall.ENOTCONN) {
		return Spec{}, err
	}
	return ResolveRef(arg, options)
}

// ResolveRef is Resolve for an arg that is no path, even if one of that name exists.
func ResolveRef(arg string, options Options) (Spec, error) {
	spec, err := ParseStored(arg)
	spec = spec.with(options)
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
	return InRegistry(spec.Ref, settings).with(options), nil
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
func InStore(ref pack.Ref) Spec { return Spec{Kind: storedKind, Path: LocalStore().Dir(ref), Ref: ref} }

// InRegistry returns the Spec of a ref in a registry.
func InRegistry(ref pack.Ref, settings registry.Settings) Spec {
	return Spec{Kind: remoteKind, Ref: ref, Registry: settings}
}

// InBundle returns the Spec of a bundle file. ref is what it was pushed to, or zero.
func InBundle(path string, ref pack.Ref) Spec {
	return Spec{Kind: bundleFileKind, Path: path, Ref: ref}
}

var errRefNeedsBundle = errors.New("--ref goes with a bundle file that was saved from a registry, and SOURCE is none")

func resolvePath(arg string, info fs.FileInfo, options Options) (Spec, error) {
	path, err := disk.Absolute(arg)
	switch {
	case err != nil:
		return Spec{}, err
	case !info.IsDir() && options.Ref != "":
		ref, err := pack.ParseRef(options.Ref)
		return InBundle(path, ref), err
	case !info.IsDir():
		return InBundle(path, pack.Ref{}), nil
	case options.Ref != "":
		return Spec{}, errRefNeedsBundle
	case pack.IsPackDir(path):
		return Spec{Kind: packDirKind, Path: path}, nil
	}
	return Spec{Kind: environmentDirKind, Path: path}, nil
}
