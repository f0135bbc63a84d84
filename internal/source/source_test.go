package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

var ref = pack.Ref{Project: "acme", Environment: "dev"}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// history returns count versions, each made from the one before it.
func history(key *crypto.Key, count int) []*pack.Pack {
	first := pack.Draft{Manifest: pack.Manifest{Project: ref.Project, Environment: ref.Environment, PackVersion: 1}}
	versions := []*pack.Pack{must(first.Build(key))}
	for len(versions) < count {
		versions = append(versions, must(versions[len(versions)-1].Next().Build(key)))
	}
	return versions
}

func store(t *testing.T, s PackStore, versions ...*pack.Pack) {
	writer := must(s.Lock(t.Context()))
	defer writer.Close()
	for _, p := range versions {
		must(writer.Add(t.Context(), p))
	}
}

// A shared source is one that other people can put any version in.
type shared struct {
	Spec
	put func(*pack.Pack)
}

func sharedFile(t *testing.T) shared {
	path := filepath.Join(t.TempDir(), "dev.bundle")
	return shared{InBundle(path, pack.Ref{}), func(p *pack.Pack) {
		check(os.WriteFile(path, bundleOf(p, pack.Ref{}), 0o600))
	}}
}

func sharedRegistry(t *testing.T) shared {
	var latest atomic.Pointer[[]byte]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		bundle := *latest.Load()
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE(bundle)))
		_, _ = w.Write(bundle)
	}))
	t.Cleanup(server.Close)
	return shared{InRegistry(ref, registry.Settings{URL: server.URL}), func(p *pack.Pack) {
		latest.Store(new(bundleOf(p, ref)))
	}}
}

func eachShared(t *testing.T, test func(*testing.T, shared)) {
	for name, newSource := range map[string]func(*testing.T) shared{"file": sharedFile, "registry": sharedRegistry} {
		t.Run(name, func(t *testing.T) {
			testenv.Home(t)
			test(t, newSource(t))
		})
	}
}

func TestEveryKindOpensAndSurvivesBeingTypedAndSent(t *testing.T) {
	testenv.Home(t)
	key := crypto.NewKey()
	versions := history(key, 2)
	plain := PackStore{Root: t.TempDir()}
	store(t, plain, versions...)
	store(t, LocalStore(), versions...)
	file, remote := sharedFile(t), sharedRegistry(t)
	file.put(versions[1])
	remote.put(versions[1])
	saved := filepath.Join(t.TempDir(), "saved")
	check(os.WriteFile(saved, bundleOf(versions[0], ref), 0o600))

	for _, c := range []struct {
		arg     string
		options Options
		kind    kind
		number  int
	}{
		{plain.VersionDir(ref, 1), Options{}, packDirKind, 1},
		{plain.Dir(ref), Options{}, environmentDirKind, 2},
		{file.Path, Options{}, bundleFileKind, 2},
		{saved, Options{Ref: "acme/dev"}, bundleFileKind, 1},
		{"acme/dev", Options{}, storedKind, 2},
		{"acme/dev@1", Options{Registry: remote.Registry.URL}, storedKind, 1},
		{"acme/dev", Options{Registry: remote.Registry.URL, Local: true}, storedKind, 2},
		{"acme/dev", Options{Registry: remote.Registry.URL}, remoteKind, 2},
	} {
		spec := must(Resolve(c.arg, c.options))
		var sent Spec
		check(json.Unmarshal(must(json.Marshal(spec)), &sent))
		if typed := must(Resolve(spec.Arg(), spec.Options())); spec.Kind != c.kind || !reflect.DeepEqual(typed, spec) || !reflect.DeepEqual(sent, spec) {
			t.Errorf("%s: resolved to %#v, typed again %#v, sent %#v", c.arg, spec, typed, sent)
		}
		if got := must(Open(t.Context(), spec, key, nil)).Pack.Version.Number; got != c.number {
			t.Errorf("%v gave v%d, want v%d", spec, got, c.number)
		}
		if _, err := Open(t.Context(), spec, crypto.NewKey(), nil); !errors.Is(err, crypto.ErrMismatch) {
			t.Errorf("%v with another key: %v", spec, err)
		}
	}
}

func TestResolveRefusesWhatNamesNoSource(t *testing.T) {
	home := testenv.Home(t)
	for arg, options := range map[string]Options{"nothing": {}, "acme/dev@0": {}, "acme/dev": {Ref: "acme/dev"}, home: {Ref: "acme/dev"}} {
		if spec, err := Resolve(arg, options); err == nil {
			t.Errorf("%s resolved to %v", arg, spec)
		}
	}
}

func TestLoaderOnlyMovesForward(t *testing.T) {
	eachShared(t, func(t *testing.T, s shared) {
		key := crypto.NewKey()
		versions := history(key, 3)
		loader := &Loader{Spec: s.Spec, Key: key}
		for _, p := range versions[:2] {
			s.put(p)
			if !must(loader.Load(t.Context())) || must(loader.Load(t.Context())) {
				t.Fatalf("%v did not count as exactly one change", p.Manifest)
			}
		}
		fork := versions[0].Next()
		fork.Message = "another v2"
		for refusal, p := range map[string]*pack.Pack{"older than the mounted v2": versions[0], "not made from the mounted v2": must(fork.Build(key))} {
			s.put(p)
			for range 2 { // a registry does not send it a second time
				_, err := loader.Load(t.Context())
				wantError(t, err, refusal)
			}
			if loader.Pack.Version.ID != versions[1].Version.ID {
				t.Fatal("the loader left its version")
			}
		}
		s.put(versions[2])
		if !must(loader.Load(t.Context())) {
			t.Error("the loader did not go on after a refusal")
		}
	})
}

func TestALaterProcessRefusesWhatIsOlderThanTheMachineHasSeen(t *testing.T) {
	eachShared(t, func(t *testing.T, s shared) {
		key := crypto.NewKey()
		versions := history(key, 2)
		s.put(versions[1])
		must(Open(t.Context(), s.Spec, key, nil))
		s.put(versions[0])
		_, err := (&Loader{Spec: s.Spec, Key: key}).Load(t.Context())
		wantError(t, err, "older than the v2 that it gave before")

		offer := must(Open(t.Context(), s.Spec, key, nil))
		if offer.Behind == nil || !strings.Contains(message.HintOf(err), offer.Seen.Forget()) {
			t.Fatalf("Behind is %v, and the hint is %q", offer.Behind, message.HintOf(err))
		}
		for _, path := range strings.Fields(offer.Seen.Forget())[2:] {
			check(os.Remove(strings.Trim(path, "'")))
		}
		must((&Loader{Spec: s.Spec, Key: key}).Load(t.Context()))
	})
}

func TestOnlyAFileMayStartAnotherHistory(t *testing.T) {
	eachShared(t, func(t *testing.T, s shared) {
		key := crypto.NewKey()
		s.put(history(key, 2)[1])
		must(Open(t.Context(), s.Spec, key, nil))
		s.put(history(key, 1)[0])
		behind := must(Open(t.Context(), s.Spec, key, nil)).Behind
		if (behind == nil) != (s.Kind == bundleFileKind) {
			t.Errorf("Behind is %v", behind)
		}
	})
}

func TestLoaderRefusesAnotherEnvironmentAtItsPath(t *testing.T) {
	testenv.Home(t)
	key, s := crypto.NewKey(), sharedFile(t)
	first := history(key, 1)[0]
	s.put(first)
	loader := &Loader{Spec: s.Spec, Key: key}
	must(loader.Load(t.Context()))
	other := first.Next()
	other.Manifest.Environment = "prod"
	s.put(must(other.Build(key)))
	_, err := loader.Load(t.Context())
	wantError(t, err, `holds "acme/prod" where "acme/dev" was expected`)
}

func TestLoaderKnowsWhenTheStoreIsAhead(t *testing.T) {
	eachShared(t, func(t *testing.T, s shared) {
		key := crypto.NewKey()
		versions := history(key, 3)
		s.put(versions[1])
		loader := &Loader{Spec: s.Spec, Key: key}
		must(loader.Load(t.Context()))
		for i, want := range []int{0, 0, 3} {
			store(t, LocalStore(), versions[i])
			if got := loader.State().NewerInStore; got != want {
				t.Errorf("with v%d stored: got %d, want %d", i+1, got, want)
			}
		}
	})
}

func TestPruneKeepsWhatIsNotPushed(t *testing.T) {
	testenv.Home(t)
	key, s := crypto.NewKey(), sharedRegistry(t)
	versions := history(key, 3)
	store(t, LocalStore(), versions...)
	s.put(versions[0])
	must(Open(t.Context(), s.Spec, key, nil))

	_, err := LocalStore().Prune(t.Context(), []pack.Ref{ref}, 1, false)
	wantError(t, err, "not pushed: acme/dev@2")
	pruned := must(LocalStore().Prune(t.Context(), []pack.Ref{ref}, 2, false))
	if left := must(LocalStore().Versions(ref)).Numbers; !slices.Equal(left, []int{2, 3}) {
		t.Errorf("pruned %v, and left %v", pruned.Versions, left)
	}
}

func TestStoreIsSealedWithTheKeyThatOpensIt(t *testing.T) {
	testenv.Home(t)
	key := crypto.NewKey()
	draft := history(key, 1)[0].Next()
	draft.Manifest.Skills = []pack.Skill{{Name: "s", Kind: pack.Bundled}}
	draft.SkillFiles = []pack.File{{Path: "skills/s/SKILL.md", Content: crypto.Seal([]byte("text"))}}
	store(t, PackStore{Root: LocalStore().Root}, must(draft.Build(key)))
	writer := must(LocalStore().Lock(t.Context()))
	defer writer.Close()

	successor := crypto.NewKey()
	if sealed, problems := writer.SealAll(t.Context(), successor); sealed != 0 || len(problems) > 0 {
		t.Errorf("sealed %d: %v", sealed, problems)
	}
	successor.Replace(key)
	if sealed, problems := writer.SealAll(t.Context(), successor); sealed != 1 || len(LocalStore().Plaintext()) > 0 {
		t.Errorf("sealed %d: %v", sealed, problems)
	}
	text := must(must(pack.OpenDir(LocalStore().VersionDir(ref, 2), key)).Skill("s").Load())[0].Content.Open()
	defer text.Close()
	if !bytes.Equal(text.Bytes(), []byte("text")) {
		t.Error("the skill has changed")
	}
}

func bundleOf(p *pack.Pack, ref pack.Ref) []byte {
	return must(io.ReadAll(must(p.SealBundle(p.Key(), ref))))
}
