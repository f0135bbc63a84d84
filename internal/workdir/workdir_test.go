package workdir

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/internal/xdg"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzExcludeFileComesBackAsItWas(f *testing.F) {
	for _, text := range []string{"", "*.log", "*.log\n", "\uFEFF*.log\r\n", "\n\n", "\uFEFF"} {
		f.Add([]byte(text), "/work/a\nb")
	}
	f.Fuzz(func(t *testing.T, text []byte, label string) {
		if bytes.Contains(text, []byte(" envofs \"")) {
			t.Skip("the text has a marker of its own")
		}
		other := label + "/other"
		both := withBlock(withBlock(text, label, []string{"/old"}), other, []string{"/theirs"})
		updated := withBlock(both, label, []string{"/new", "/newer"})
		if one := withBlock(updated, other, nil); !bytes.Contains(one, []byte("\n/new\n/newer\n")) {
			t.Errorf("removing one block damaged the other: %q", one)
		} else if back := withBlock(one, label, nil); !bytes.Equal(back, text) {
			t.Errorf("%q came back as %q", text, back)
		}
	})
}

func TestBlockWithoutItsEndTakesNoneOfTheUsersLines(t *testing.T) {
	text := string(withBlock([]byte("mine\n"), "w", []string{"/ours"}))
	damaged := strings.Replace(text, "# <<< envofs \"w\"\n", "", 1)
	if got := string(withBlock([]byte(damaged), "w", nil)); got != "/ours\nmine\n" {
		t.Errorf("got %q", got)
	}
}

// installJournal makes a file from testdata the journal, with its paths below the home directory.
func installJournal(t *testing.T, name string) (home string) {
	home, err := filepath.EvalSymlinks(testenv.Home(t))
	must(t, err)
	text, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err, os.MkdirAll(xdg.State(), 0o700))
	must(t, os.WriteFile(journalPath(), bytes.ReplaceAll(text, []byte("/home/dev"), []byte(home)), 0o600))
	return home
}

// A journal can outlast an upgrade, so every later release must undo this one.
func TestJournalOfVersion1IsUndone(t *testing.T) {
	home := installJournal(t, "journal-v1.json")
	t.Chdir(home)
	for _, dir := range []string{"project/.envo", "project/.env.d", "project/.git/info", ".codex"} {
		must(t, os.MkdirAll(dir, 0o755))
	}
	must(t,
		os.Symlink("../.envo/secrets/env", "project/.env.d/dev.local"),
		os.Symlink(home+"/project/.envo/secrets/auth/codex", ".codex/auth.json"),
		os.WriteFile(".codex/auth.json.envofs-backup", []byte("dead login"), 0o600),
		os.WriteFile("project/.git/info/exclude", []byte(
			"# >>> envofs \""+home+"/project\" (`envofs down` removes this block)\n/.envo\n# <<< envofs \""+home+"/project\"\nmine"), 0o644))

	_, err := Detach(home + "/project")
	must(t, err)
	for path, want := range map[string]string{".codex/auth.json": "dead login", "project/.git/info/exclude": "mine"} {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
	}
	if left, _ := os.ReadDir("project"); len(left) != 1 || exists(journalPath()) {
		t.Errorf("the workdir has %v, and the journal is there: %v", left, exists(journalPath()))
	}
}

func TestJournalThatCannotBeUnderstoodIsLeftAlone(t *testing.T) {
	home := installJournal(t, "journal-v1.json")
	for text, want := range map[string]string{`{"version": 2, "workdirs": {}}`: "newer envofs", `{"version": 1, "work`: "damaged"} {
		must(t, os.WriteFile(journalPath(), []byte(text), 0o600))
		err := Attach(home, Contents{}, User{}, func(Site) error { return nil })
		if now, _ := os.ReadFile(journalPath()); err == nil || !strings.Contains(err.Error(), want) || string(now) != text {
			t.Errorf("%s: got %v, and the journal is now %s", text, err, now)
		}
	}
}
