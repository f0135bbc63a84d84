package pack

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
)

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o644))
}

// inCopy makes a copy of a fixture the current directory.
func inCopy(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "v1")
	check(os.CopyFS(dir, os.DirFS(testenv.Fixture("packs/fleet-agent/v1"))))
	t.Chdir(dir)
}

func TestBadPackDirectoryIsRefused(t *testing.T) {
	edit := func(from, to string) func() {
		return func() { write(ManifestFile, strings.Replace(string(must(os.ReadFile(ManifestFile))), from, to, 1)) }
	}
	splice := func(name, from string) func() { return func() { write(name, string(fixture("packs/"+from))) } }
	reseal := func(name, layer, text string) func() {
		return func() {
			write(name, string(crypto.SealBox(testKey, "envo:"+layer+":acme/fleet-agent/v1", []byte(text)).Indented()))
		}
	}
	auth := func(entries string) func() {
		return reseal(authFile, "auth", `{"format":"envo-auth-v1","entries":[`+entries+`]}`)
	}
	link := func(target string) func() { return func() { check(os.Symlink(target, "skills/release-notes/link")) } }
	resize := func(path string, size int64) func() { return func() { check(os.Truncate(path, size)) } }
	remove := func(path string) func() { return func() { check(os.RemoveAll(path)) } }
	const entry = `{"provider":"p","kind":"env","envKey":"K","value":"CANARY"}`

	for name, c := range map[string]struct {
		damage func()
		want   string
	}{
		"flipped bit": {func() {
			text := must(os.ReadFile(secretsFile))
			at := bytes.Index(text, []byte(`"data": "`)) + 9
			text[at+bytes.IndexAny(text[at:], "abcdefgh")] ^= 0x20
			write(secretsFile, string(text))
		}, "the key from test.key does not match"},
		"truncated box":          {resize(secretsFile, 200), "secrets.enc: it is cut short"},
		"empty box":              {resize(authFile, 0), "auth.enc: it is cut short"},
		"truncated manifest":     {resize(ManifestFile, 200), "manifest.json: unexpected end"},
		"another version":        {splice(secretsFile, "fleet-agent/v2/secrets.enc"), "mixes files"},
		"another environment":    {splice(secretsFile, "incomplete/v1/secrets.enc"), "mixes files"},
		"another layer":          {splice(secretsFile, "fleet-agent/v1/auth.enc"), "mixes files"},
		"another version's auth": {splice(authFile, "fleet-agent/v2/auth.enc"), "auth.enc was altered"},
		"relabelled manifest":    {edit(`"packVersion": 1`, `"packVersion": 9`), "does not match"},
		"unknown format":         {edit(`"version": 1`, `"version": 2, "skills": 7`), "format version 2"},
		"no pack version":        {edit(`"packVersion": 1,`, ""), "packVersion is 0"},
		"no manifest":            {remove(ManifestFile), "no manifest.json"},
		"no secrets":             {remove(secretsFile), "secrets.enc is missing"},
		"no declared auth":       {remove(authFile), "auth.enc is missing"},
		"no bundled skill":       {remove("skills/release-notes"), `"release-notes" is missing`},
		"skill name":             {edit(`"release-notes"`, `"../release-notes"`), "not a single path element"},
		"environment name":       {edit(`"fleet-agent"`, `"a/b"`), "not a single path element"},
		"project name":           {edit(`"acme"`, `".."`), "not a single path element"},
		"link out":               {link("/etc/passwd"), "leads out of the pack"},
		"link to a namesake":     {func() { write("../v10/x", ""); link("../../../v10/x")() }, "leads out of the pack"},
		"dangling link":          {link("nowhere"), "leads nowhere"},
		"link to itself":         {link("link"), "makes a loop"},
		"link to a parent":       {link(".."), "makes a loop"},
		"FIFO":                   {func() { check(syscall.Mkfifo("skills/fifo", 0o600)) }, "FIFO"},
		"large pack":             {resize("skills/release-notes/SKILL.md", MaxSize), "limit of 2 GiB"},
		"large manifest":         {resize(ManifestFile, maxManifestSize+1), "limit of 16 MiB"},
		"large box":              {resize(secretsFile, 1<<30), "limit of 1 MiB"},
		"large env file":         {reseal(secretsFile, "pack", strings.Repeat("#", MaxSecretsSize+1)), "limit of 1 MiB"},
		"large auth payload":     {auth(strings.Repeat(" ", MaxSecretsSize)), "limit of 1 MiB"},
		"deep path":              {func() { write(strings.Repeat("d/", maxPathDepth)+"x", "") }, "limit of 64 levels"},
		"auth format":            {reseal(authFile, "auth", `{"format":"envo-auth-v2"}`), "envo-auth-v2"},
		"auth syntax":            {auth(`{"value":CANARY}`), "not a JSON object"},
		"provider twice":         {auth(entry + "," + entry), "appears twice"},
		"provider name":          {auth(strings.Replace(entry, `"p"`, `"../p"`, 1)), "not a single path element"},
		"provider key":           {auth(strings.Replace(entry, `"K"`, `"K=CANARY"`, 1)), "not a variable name"},
		"provider data":          {auth(`{"provider":"p","kind":"file","data":"CANARY!"}`), "not base64"},
		"links that multiply": {func() {
			for level := range 30 {
				write(fmt.Sprint(level, "/x"), "")
				check(os.Symlink(fmt.Sprint("../", level+1), fmt.Sprint(level, "/a")))
				check(os.Symlink("a", fmt.Sprint(level, "/b")))
			}
			write("30/x", "")
		}, "limit of 1000000 files"},
	} {
		t.Run(name, func(t *testing.T) {
			inCopy(t)
			c.damage()
			_, err := OpenDir(".", testKey)
			refused(t, err, c.want)
		})
	}
}

func TestWrongKeyIsAMismatch(t *testing.T) {
	_, dirErr := OpenDir(testenv.Fixture("packs/fleet-agent/v1"), crypto.NewKey())
	_, bundleErr := OpenBundleFile(testenv.Fixture("bundles/fleet-agent.v1.envopack"), crypto.NewKey(), Ref{})
	if !errors.Is(dirErr, crypto.ErrMismatch) || !errors.Is(bundleErr, crypto.ErrMismatch) {
		t.Errorf("got %v and %v", dirErr, bundleErr)
	}
}

func TestOpenPackOutlivesItsDirectory(t *testing.T) {
	inCopy(t)
	check(os.Symlink("SKILL.md", "skills/release-notes/link"))
	p := must(OpenDir(".", testKey))
	check(os.RemoveAll("skills"))
	files := must(p.Skill("release-notes").Load())
	if want := string(fixture("packs/fleet-agent/v1/" + files[0].Path)); len(files) != 2 || plain(files[0].Content) != want || plain(files[1].Content) != want {
		t.Errorf("got %+v", files)
	}
}

func TestSkillFollowsLinksAndLeavesOutGit(t *testing.T) {
	t.Chdir(t.TempDir())
	write("skill/.git/config", "")
	write("shared/notes", "text")
	check(errors.Join(os.Mkdir("skill/empty", 0o755), os.Symlink("../shared", "skill/a"), os.Symlink("../shared", "skill/b")))
	var got []string
	for _, f := range must(ReadSkill("skill", "s", nil)).Files {
		got = append(got, f.Path+":"+plain(f.Content))
	}
	if !slices.Equal(got, []string{"skills/s/a/notes:text", "skills/s/b/notes:text", "skills/s/empty/:"}) {
		t.Errorf("got %q", got)
	}
}

func TestManifestThatIsAFIFODoesNotBlock(t *testing.T) {
	dir := t.TempDir()
	check(syscall.Mkfifo(filepath.Join(dir, ManifestFile), 0o600))
	_, err := ReadManifest(dir)
	refused(t, err, "FIFO")
}
