package pack

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
)

func bufferOf(blob []byte) *crypto.Buffer {
	buffer := must(crypto.NewBuffer(len(blob)))
	copy(buffer.Bytes(), blob)
	return buffer
}

func openBlob(blob []byte, ref Ref) (*Pack, error) { return OpenBundle(bufferOf(blob), testKey, ref) }

func openPayload(payload string) (*Pack, error) {
	return openBlob(crypto.SealBox(testKey, "", []byte(payload)).Compact(), Ref{})
}

// entry takes the path as it stands in JSON.
func entry(path, content string) string {
	return `{"path":"` + path + `","data":"` + base64.StdEncoding.EncodeToString([]byte(content)) + `"}`
}

// payload is the legacy fixture as a bundle's plaintext, with more entries.
func payload(entries ...string) string {
	for _, name := range []string{ManifestFile, secretsFile} {
		entries = append(entries, entry(name, string(fixture("packs/legacy/v1/"+name))))
	}
	return `{"format":"envo-bundle-v1","files":[` + strings.Join(entries, ",") + "]}"
}

func TestBadBundleIsRefused(t *testing.T) {
	files := func(paths ...string) string {
		for i, path := range paths {
			paths[i] = entry(path, "CANARY")
		}
		return payload(paths...)
	}
	for _, c := range []struct{ payload, want string }{
		{files("../x"), "unsafe"},
		{files("skills/s/../../../x"), "unsafe"},
		{files(`skills\/\u002e\u002e\/x`), "unsafe"},
		{files("/etc/x"), "unsafe"},
		{files(`a\u0000b`), "unsafe"},
		{files("a//b"), "unsafe"},
		{files("a/"), "unsafe"},
		{files("./a"), "unsafe"},
		{files(""), "unsafe"},
		{files(strings.Repeat("../", 60) + strings.Repeat(strings.Repeat("x", 250)+"/", 3)), "unsafe"},
		{files("a", "a"), "appears twice"},
		{files(ManifestFile), "appears twice"},
		{files("a/b", "a-b", "a.b/c", "a"), "both a file and a directory"},
		{files(strings.Repeat("x", 256)), "limit of 255 bytes"},
		{files(strings.Repeat(strings.Repeat("x", 200)+"/", 21)), "limit of 4096 bytes"},
		{files(strings.Repeat("d/", 64) + "x"), "limit of 64 levels"},
		{payload(strings.Repeat(entry("a", "")+",", maxFiles) + "{}"), "limit of 1000000 files"},
		{payload(`{"path":"a"}`), "has no data"},
		{payload(`{"path":"a","data":"CANARY!!"}`), "not base64"},
		{payload(`{"path":"a","data":"` + strings.Repeat("CANARY!!", 100) + `"}`), "not base64"},
		{strings.Replace(payload(), "-v1", "-v2", 1), "envo-bundle-v2"},
		{strings.TrimSuffix(payload(), "]}"), "cut short"},
		{`{"format":"envo-bundle-v1","files":[]}`, "no manifest.json"},
		{`{"format":"envo-bundle-v1","files":[` + entry(ManifestFile, strings.Repeat(" ", maxManifestSize+1)) + "]}", "limit of 16 MiB"},
		{"A=CANARY\n", "not a JSON object"},
	} {
		_, err := openPayload(c.payload)
		refused(t, err, c.want)
	}
}

func TestPathAtTheLimitsIsAccepted(t *testing.T) {
	path := strings.Repeat(strings.Repeat("d", 63)+"/", maxPathDepth-1) + strings.Repeat("x", 64)
	if _, err := openPayload(payload(entry(path, ""))); err != nil || len(path) != maxPathLength {
		t.Errorf("%d bytes gave %v", len(path), err)
	}
}

func TestBundleOpensOnlyWholeAndUnderItsRef(t *testing.T) {
	bound, unbound := fixture("bundles/fleet-agent.v1.registry"), fixture("bundles/fleet-agent.v1.envopack")
	altered := bytes.Clone(unbound)
	altered[500+bytes.IndexAny(altered[500:], "abcdefgh")] ^= 0x20
	for _, c := range []struct {
		blob []byte
		ref  Ref
		want string
	}{
		{bound, Ref{}, "--ref"},
		{bound, Ref{"acme", "prod"}, "not pushed to acme/prod"},
		{unbound, Ref{"acme", "prod"}, `holds "acme/fleet-agent"`},
		{altered, Ref{}, "altered"},
		{unbound[:len(unbound)/2], Ref{}, "cut short"},
		{nil, Ref{}, "not a bundle"},
	} {
		_, err := openBlob(c.blob, c.ref)
		refused(t, err, c.want)
	}
}

func TestLargeBundleFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	write(path, "")
	check(os.Truncate(path, MaxSize+1))
	_, err := OpenBundleFile(path, testKey, Ref{})
	refused(t, err, "limit of 2 GiB")
}

func TestAnotherWritersOrderEscapesAndFieldsAreRead(t *testing.T) {
	text := strings.Replace(payload(`{"extra":{"data":"AAAA"},"data":"////","tags":["x"],"path":"a/\u624b"}`), `"format":"envo-bundle-v1",`, "\n  ", 1)
	text = strings.ReplaceAll(strings.TrimSuffix(text, "}"), "/", `\/`) + `, "later": [{"path":"/"}], "format" : "envo-bundle-v1"}`
	if f, _ := must(openPayload(text)).file("a/手"); plain(f.Content) != "\xff\xff\xff" {
		t.Errorf("got %q", plain(f.Content))
	}
}

func TestModeDecidesWhatIsExecutableAndContentOtherwise(t *testing.T) {
	withMode := func(entry string, mode int) string { return fmt.Sprintf(`{"mode":%d,%s`, mode, entry[1:]) }
	p := must(openPayload(payload(
		entry("x-script", "#!/bin/sh"), entry("x-elf", "\x7fELF"), entry("text", "# title"),
		withMode(entry("x-mode", "text"), 0o100755), withMode(entry("script", "#!/bin/sh"), 0o644),
	)))
	for _, f := range p.files {
		if f.Executable != strings.HasPrefix(f.Path, "x-") {
			t.Errorf("%s: executable is %v", f.Path, f.Executable)
		}
	}
}

func TestOpenBundleLeavesNoPlaintextInItsBuffer(t *testing.T) {
	content := strings.Repeat("CANARY", 100)
	text := payload(entry("skills/s/a", content), entry("skills/s/empty", ""), entry("skills/s/b", content))
	buffer := bufferOf(crypto.SealBox(testKey, "", []byte(text)).Compact())
	must(OpenBundle(buffer, testKey, Ref{}))
	for _, trace := range []string{"CANARY", "Q0FOQVJZ", "skills/"} {
		if bytes.Contains(buffer.Bytes(), []byte(trace)) {
			t.Errorf("the buffer holds %q", trace)
		}
	}
}

func TestSkillWithoutAFileIsNotBundled(t *testing.T) {
	d := draft()
	d.Manifest.Skills, d.SkillFiles = []Skill{{"s", Bundled}}, []File{{Path: "skills/s/empty/"}}
	_, err := must(d.Build(testKey)).Bundle(testKey, Ref{})
	refused(t, err, "only empty directories")
}

func FuzzBundle(f *testing.F) {
	f.Add(`{"path":"skills\/s\/a","mode":493,"data":"` + strings.Repeat(`QUJD\/w8A`, 20) + `"},{"data":"","path":"b"}`)
	frame := strings.SplitAfterN(payload(), "[", 2)
	f.Fuzz(func(t *testing.T, entries string) {
		buffer := bufferOf(crypto.SealBox(testKey, "", []byte(frame[0]+entries+","+frame[1])).Compact())
		defer buffer.Close()
		p, err := OpenBundle(buffer, testKey, Ref{})
		if err != nil {
			return
		}
		for _, f := range p.files {
			if !filepath.IsLocal(f.Path) || filepath.Clean(f.Path) != f.Path {
				t.Fatalf("%q was accepted", f.Path)
			}
		}
		if blob, err := p.Bundle(testKey, Ref{}); err == nil {
			buffer := bufferOf(blob)
			defer buffer.Close()
			if !must(OpenBundle(buffer, testKey, Ref{})).Same(p) {
				t.Fatal("the pack changed when it was bundled again")
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add(must(os.ReadFile(testenv.Fixture("packs/fleet-agent/v1/manifest.json"))))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := parseManifest(bytes.Clone(text))
		if err != nil {
			return
		}
		for _, name := range append(m.SkillNames(Bundled), m.Project, m.Environment, m.EnvFileName()) {
			if !filepath.IsLocal(name) || filepath.Base(name) != name || name == "." {
				t.Fatalf("%q was accepted", name)
			}
		}
	})
}

func FuzzAuth(f *testing.F) {
	f.Add([]byte(`{"format":"envo-auth-v1","entries":[{"provider":"a","kind":"env","envKey":"K","value":"x\n\u00e9"},
		{"provider":"b","kind":"file","targetPath":"~\/b","renewable":true,"data":"e30="}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		credentials, err := parseAuth(bytes.Clone(text))
		if err != nil {
			return
		}
		var written, secrets crypto.Secret
		defer written.Close()
		defer secrets.Close()
		newEnv(&secrets, credentials)
		writeAuth(&written, credentials)
		again := must(parseAuth(written.Bytes()))
		for i, c := range credentials {
			if again[i].Auth != c.Auth || again[i].Capture != c.Capture || plain(again[i].Data) != plain(c.Data) {
				t.Fatalf("%+v became %+v", c, again[i])
			}
		}
	})
}

// Bundle is SealBundle for a pack that is small enough to hold as text.
func (p *Pack) Bundle(key *crypto.Key, ref Ref) ([]byte, error) {
	bundle, err := p.SealBundle(key, ref)
	if err != nil {
		return nil, err
	}
	defer bundle.Close()
	text := make([]byte, bundle.Size())
	_, err = io.ReadFull(bundle, text)
	return text, err
}
