package integration

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

// A release is a version of acme/dev that a test makes without the binary.
type release struct {
	Version int
	Harness string
	Vars    map[string]string
	Files   map[string]string // by path below skills/; a script or a binary is executable
}

func fixtureKey(t testing.TB) *crypto.Key {
	key, err := crypto.ParseKey([]byte(readFile(t, fixture("test.key"))), "the fixtures")
	must(t, err)
	t.Cleanup(key.Close)
	return key
}

// build gives the pack no record, as envo does, so that releases are ordered by
// their numbers and need not be made from each other.
func (r release) build(t testing.TB, key *crypto.Key) *pack.Pack {
	t.Helper()
	draft := pack.Draft{Manifest: pack.Manifest{Project: "acme", Environment: "dev", PackVersion: max(r.Version, 1), Harness: r.Harness}}
	for _, name := range slices.Sorted(maps.Keys(r.Vars)) {
		draft.Vars = append(draft.Vars, pack.Var{Name: name, Value: crypto.Seal([]byte(r.Vars[name]))})
	}
	for _, path := range slices.Sorted(maps.Keys(r.Files)) {
		name, _, _ := strings.Cut(path, "/")
		draft.Manifest.Skills = slices.Compact(append(draft.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Bundled}))
		draft.SkillFiles = append(draft.SkillFiles, pack.File{
			Path: "skills/" + path, Content: crypto.Seal([]byte(r.Files[path])),
			Executable: strings.HasPrefix(r.Files[path], "#!") || strings.HasPrefix(r.Files[path], "\x7fELF"),
		})
	}
	p, err := draft.Build(key)
	must(t, err)
	dir, err := os.MkdirTemp(suiteDir, "release")
	must(t, err)
	defer os.RemoveAll(dir)
	writeUnrecorded(t, p, dir)
	p, err = pack.OpenDir(dir, key)
	must(t, err)
	return p
}

// writeUnrecorded writes p as a pack directory that has no history.
func writeUnrecorded(t testing.TB, p *pack.Pack, dir string) {
	t.Helper()
	must(t, p.WriteDir(dir), os.Remove(filepath.Join(dir, "version.enc")))
}

// publish makes r the content of the user's bundle file, and returns its path.
func (u *user) publish(r release) string {
	u.t.Helper()
	key := fixtureKey(u.t)
	return u.publishBytes(bundleOf(u.t, r.build(u.t, key)))
}

func bundleOf(t testing.TB, p *pack.Pack) []byte {
	bundle, err := p.SealBundle(p.Key(), pack.Ref{})
	must(t, err)
	defer bundle.Close()
	text, err := io.ReadAll(bundle)
	must(t, err)
	return text
}

func (u *user) publishBytes(bundle []byte) string {
	u.t.Helper()
	path := filepath.Join(u.Root, "dev.envopack")
	must(u.t, os.WriteFile(path+".new", bundle, 0o644), os.Rename(path+".new", path))
	return path
}
