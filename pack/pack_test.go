package pack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/testenv"
)

var (
	fleet   = Ref{"acme", "fleet-agent"}
	testKey = must(crypto.ParseKey(fixture("test.key"), "test.key"))
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func fixture(path string) []byte { return must(os.ReadFile(testenv.Fixture(path))) }

func plain(s crypto.Sealed) string { return string(must(io.ReadAll(s.Reader()))) }

func sealed(text string) crypto.Sealed { return crypto.Seal([]byte(text)) }

func values(p *Pack) map[string]string {
	got := map[string]string{}
	for _, v := range p.Env.Vars {
		got[v.Name] = plain(v.Value)
	}
	return got
}

// refused checks that err names its cause and no secret.
func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q", cause)
	} else if text := err.Error() + message.HintOf(err); !strings.Contains(text, cause) || strings.Contains(text, "CANARY") || strings.Contains(text, "\n") || len(text) > 600 {
		t.Errorf("got %.700q, want one short line with %q and no value", text, cause)
	}
}

func TestFixturesGiveWhatEnvoGave(t *testing.T) {
	for _, c := range []struct {
		path, version string
		ref           Ref
	}{
		{"packs/fleet-agent/v1", "v1", Ref{}},
		{"packs/fleet-agent/v2", "v2", Ref{}},
		{"bundles/fleet-agent.v1.envopack", "v1", Ref{}},
		{"bundles/fleet-agent.v1.envopack", "v1", fleet},
		{"bundles/fleet-agent.v1.registry", "v1", fleet},
		{"bundles/fleet-agent.v2.registry", "v2", fleet},
	} {
		dir := must(OpenDir(testenv.Fixture("packs/fleet-agent/"+c.version), testKey))
		p, expected := dir, "expected/fleet-agent."+c.version
		if strings.HasPrefix(c.path, "bundles") {
			p = must(OpenBundleFile(testenv.Fixture(c.path), testKey, c.ref))
		}
		if got := plain(p.Env.File); got != string(fixture(expected+".envfile")) {
			t.Errorf("%s: the env file is %q", c.path, got)
		}
		var want map[string]string
		if check(json.Unmarshal(fixture(expected+".values.json"), &want)); !maps.Equal(values(p), want) {
			t.Errorf("%s: the values are %q", c.path, values(p))
		}
		var paths, wantPaths []string
		for _, name := range p.Manifest.SkillNames(Bundled) {
			for _, f := range must(p.Skill(name).Load()) {
				paths = append(paths, ".envo/"+f.Path+"\n")
				if plain(f.Content) != string(fixture("packs/fleet-agent/"+c.version+"/"+f.Path)) || f.Executable != strings.HasSuffix(f.Path, ".sh") {
					t.Errorf("%s: %s differs", c.path, f.Path)
				}
			}
		}
		for line := range strings.Lines(string(fixture(expected + ".paths"))) {
			if strings.HasPrefix(line, ".envo/skills/") {
				wantPaths = append(wantPaths, line)
			}
		}
		if !slices.Equal(paths, wantPaths) || !p.Same(dir) {
			t.Errorf("%s: the files are %q", c.path, paths)
		}
		if len(p.Credentials) != 3 || !json.Valid([]byte(plain(p.Credentials[1].Data))) {
			t.Errorf("%s: the credentials are %+v", c.path, p.Credentials)
		}
	}
}

func TestLegacyPackOpensWithItsRuntimeAsHarness(t *testing.T) {
	p := must(OpenDir(testenv.Fixture("packs/legacy/v1"), testKey))
	if p.Manifest.Harness != "codex" || !strings.Contains(values(p)["LEGACY_TOKEN"], "CANARY") {
		t.Errorf("got %+v", p.Manifest)
	}
}

func TestIncompletePackNamesEachMissingKeyOnce(t *testing.T) {
	p := must(OpenDir(testenv.Fixture("packs/incomplete/v1"), testKey))
	if got := p.Env.Missing(slices.Repeat(p.Manifest.RequiredKeys, 2)); !slices.Equal(got, []string{"STRIPE_SECRET_KEY", "SENTRY_DSN"}) {
		t.Errorf("got %q", got)
	}
}

func draft() Draft {
	return Draft{Manifest: Manifest{Project: "acme", Environment: "dev", PackVersion: 1}}
}

var drafts = rapid.Custom(func(t *rapid.T) Draft {
	d := draft()
	text := rapid.Map(rapid.String(), func(s string) string { return strings.ReplaceAll(s, "\x00", "") })
	data := rapid.Custom(func(t *rapid.T) crypto.Sealed {
		unit := rapid.SliceOf(rapid.Byte()).Draw(t, "unit")
		return crypto.Seal(bytes.Repeat(unit, rapid.SampledFrom([]int{1, 7, 20_000}).Draw(t, "times")))
	})
	for i, value := range rapid.SliceOf(text).Draw(t, "values") {
		d.Vars = append(d.Vars, Var{Name: fmt.Sprint("V", i), Value: sealed(value), Mark: Mark(i % 3)})
	}
	for i, name := range rapid.SliceOfN(rapid.StringMatching(`[a手"\\ \n.]{1,4}(/[b-]{1,2}){0,2}`), 0, 6).Draw(t, "names") {
		d.Manifest.Skills = []Skill{{"s", Bundled}}
		d.SkillFiles = append(d.SkillFiles, File{fmt.Sprint("skills/s/", i, name), rapid.Bool().Draw(t, "executable"), data.Draw(t, "data")})
	}
	if rapid.Bool().Draw(t, "credentials") {
		d.Credentials = []Credential{
			{Auth: Auth{"groq", EnvKind, "GROQ_API_KEY", ""}, Data: sealed(text.Draw(t, "key"))},
			{Auth: Auth{"codex", FileKind, "", "~/a"}, Data: sealed(text.Draw(t, "login")), Capture: Capture{text.Draw(t, "path"), true, "me", "0123456789abcdef"}},
		}
	}
	return d
})

func TestPackSurvivesADirectoryAndABundle(t *testing.T) {
	scratch := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		d, dir := drafts.Draw(t, "draft"), must(os.MkdirTemp(scratch, ""))
		built := must(d.Build(testKey))
		check(built.WriteDir(dir))
		ref := rapid.SampledFrom([]Ref{{}, fleet}).Draw(t, "ref")
		for _, p := range []*Pack{must(OpenDir(dir, testKey)), must(openBlob(must(built.Bundle(testKey, ref)), ref))} {
			for i, v := range d.Vars {
				if got := p.Env.Vars[i]; got.Name != v.Name || plain(got.Value) != plain(v.Value) || got.Mark != v.Mark {
					t.Fatalf("%s became %q", v.Name, plain(got.Value))
				}
			}
			for _, f := range d.SkillFiles {
				files := must(p.Skill("s").Load())
				i, _ := searchFiles(files, f.Path)
				if got := files[i]; plain(got.Content) != plain(f.Content) || got.Executable != f.Executable {
					t.Fatalf("%q differs", f.Path)
				}
			}
			for i, c := range d.Credentials {
				if got := p.Credentials[i]; got.Auth != c.Auth || got.Capture != c.Capture || plain(got.Data) != plain(c.Data) {
					t.Fatalf("%s became %+v", c.Provider, got)
				}
			}
			if !p.Same(built) {
				t.Fatal("the packs differ")
			}
		}
	})
}

func TestBuildRefusesWhatCouldNotBeDelivered(t *testing.T) {
	build := func(vars ...Var) error {
		d := draft()
		d.Vars = vars
		_, err := d.Build(testKey)
		return err
	}
	longest := strings.Repeat("CANARY", maxVarSize)[:maxVarSize-len("A=\x00")]
	if err := build(Var{Name: "A", Value: sealed(longest)}); err != nil {
		t.Error(err)
	}
	refused(t, build(Var{Name: "A", Value: sealed(longest + "x")}), "over 128 KiB")
	refused(t, build(Var{Name: "A", Value: sealed("CANARY\x00")}), "has a NUL")
	refused(t, build(Var{Name: "A", Value: sealed("CANARY\xff")}), "not UTF-8")
	refused(t, build(Var{Name: "A B"}), "not a variable name")
	refused(t, build(slices.Repeat([]Var{{Name: "A", Value: sealed(longest)}}, 9)...), "limit of 1 MiB")

	d := draft()
	d.SkillFiles = []File{{Path: "skills/../../x"}}
	_, err := d.Build(testKey)
	refused(t, err, "unsafe")
}

func TestProviderKeyIsAppendedOnlyWhereItIsAbsent(t *testing.T) {
	for text, want := range map[string]struct{ file, value string }{
		"":                {"K=a b\n", "a b"},
		"A=1 \n\n":        {"A=1\nK=a b\n", "a b"},
		"A=1\nK=own":      {"A=1\nK=own\n", "own"},
		"export K=own\n":  {"export K=own\nK=a b\n", "a b"},
		"A=\"\nK=own\"\n": {"A=\"\nK=own\"\n", "a b"},
	} {
		var secret crypto.Secret
		secret.WriteString(text)
		p := Pack{Env: newEnv(&secret, []Credential{{Auth: Auth{"p", EnvKind, "K", ""}, Data: sealed("a b")}})}
		p.Manifest.PlainKeys = []string{"K"}
		p.applyMarks(authenticated)
		if got := plain(p.Env.File); got != want.file || values(&p)["K"] != want.value {
			t.Errorf("%q gave %q and the values %q", text, got, values(&p))
		}
		if v := p.Env.Vars[len(p.Env.Vars)-1]; (v.Mark == MarkedPlain) == v.FromAuth {
			t.Errorf("%q: a provider's key can be marked plain, or a secret cannot", text)
		}
	}
}

func TestNewestVersionIsTheHighestFinishedOne(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"v9/manifest.json", "v10/manifest.json", "v11/secrets.enc", "v012/manifest.json", "v+13/manifest.json", "14/manifest.json"} {
		write(filepath.Join(dir, path), "")
	}
	got := must(ListVersions(dir))
	if !slices.Equal(got.Numbers, []int{9, 10}) || got.Highest != 11 || must(NewestVersion(dir)) != filepath.Join(dir, "v10") {
		t.Errorf("got %+v", got)
	}
}

func TestRefHasTwoSafeParts(t *testing.T) {
	if got := must(ParseRef("Acme.1/dev_2-x")); got != (Ref{"Acme.1", "dev_2-x"}) {
		t.Errorf("got %v", got)
	}
	for _, text := range []string{"", "acme", "acme/", "/dev", "a/b/c", "../dev", "acme/..", "./dev", "a b/c", "é/dev"} {
		_, err := ParseRef(text)
		refused(t, err, "not PROJECT/ENVIRONMENT")
	}
}

func TestSecretKeysAreShownOnlyWhenTheyCannotBeLinesOfAValue(t *testing.T) {
	names := []string{"S3_SECRET_KEY", "OAUTH2_CLIENT_ID", "SHA256_SUM", "AUTHORIZATION", "_X"}
	if got := (Manifest{SecretKeys: names}).SecretNames(); !slices.Equal(got, names) {
		t.Errorf("got %q", got)
	}
	for _, line := range []string{"MIIEvQIBADANBgkqhkiG", "hunter", "JBSWY3DPEHPK3PX", "9F86D081", "AB12CD34", "-----END KEY----", `  "type"`} {
		m := Manifest{SecretKeys: []string{"A", line}}
		if got := m.SecretNames(); got != nil {
			t.Errorf("got %q", got)
		}
	}
	d := draft()
	d.Vars = []Var{{Name: "lower.case"}}
	if got := must(d.Build(testKey)).Manifest.SecretNames(); !slices.Equal(got, []string{"lower.case"}) {
		t.Errorf("envofs's own list gave %q", got)
	}
}
