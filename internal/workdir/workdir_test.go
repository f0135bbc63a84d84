package workdir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/testenv"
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

// A filmedFile keeps its content after each step.
type filmedFile struct{ frames [][]byte }

func (f *filmedFile) last() []byte { return slices.Clone(f.frames[len(f.frames)-1]) }

func (f *filmedFile) WriteAt(text []byte, offset int64) (int, error) {
	old := f.last()
	f.frames = append(f.frames, slices.Concat(old[:offset], text, old[min(int(offset)+len(text), len(old)):]))
	return len(text), nil
}

func (f *filmedFile) Truncate(size int64) error {
	f.frames = append(f.frames, f.last()[:size])
	return nil
}

func FuzzOverwriteLeavesTheOldTextOrTheNewAtEachStep(f *testing.F) {
	for _, sizes := range [][2]int{{0, 5}, {5, 0}, {5, 6}, {6, 5}, {200, 5}, {5, 200}, {minFiller, 0}} {
		f.Add(bytes.Repeat([]byte("o"), sizes[0]), bytes.Repeat([]byte("n"), sizes[1]))
	}
	f.Fuzz(func(t *testing.T, old, text []byte) {
		old, text = withoutFiller(old), withoutFiller(text)
		file := &filmedFile{[][]byte{old}}
		must(t, overwrite(file, len(old), text))
		for _, frame := range file.frames {
			if found := withoutFiller(frame); !bytes.Equal(found, old) && !bytes.Equal(found, text) {
				t.Errorf("a kill could leave %q", frame)
			}
		}
		if !bytes.Equal(file.last(), text) {
			t.Errorf("it ends as %q", file.last())
		}
	})
}

// inHome makes a scratch home the current directory, with these directories in it.
func inHome(t *testing.T, dirs ...string) (home string) {
	if runtime.GOOS != "linux" {
		t.Skip("workdirs need Linux")
	}
	home, err := filepath.EvalSymlinks(testenv.Home(t))
	must(t, err)
	t.Chdir(home)
	for _, dir := range dirs {
		must(t, os.MkdirAll(dir, 0o755))
	}
	return home
}

// installFixture copies a file from testdata, with its paths moved below the home directory.
func installFixture(t *testing.T, name, path string) {
	home, err := os.Getwd()
	must(t, err)
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "internal/workdir/testdata", name))
	must(t, err, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, bytes.ReplaceAll(text, []byte("/home/dev"), []byte(home)), 0o600))
}

// A journal can outlast an upgrade, so every later release must undo these.
func TestJournalOfEachVersionIsUndone(t *testing.T) {
	for version, files := range map[string]map[string]string{
		"1": {"journal-v1.json": "workdirs.json"},
		"2": {"record-v2.json": "workdirs/1311042-4194303-1/record.json", "shared-v2.json": "workdirs/shared.json"},
	} {
		t.Run(version, func(t *testing.T) {
			home := inHome(t, "project/.envo", "project/.env.d", "project/.git/info", ".codex")
			for name, path := range files {
				installFixture(t, name, filepath.Join(disk.StateDir(), path))
			}
			must(t,
				os.Symlink("../.envo/secrets/env", "project/.env.d/dev.local"),
				os.Symlink(home+"/project/.envo/secrets/auth/codex", ".codex/auth.json"),
				os.WriteFile(".codex/auth.json.envofs-backup", []byte("dead login"), 0o600),
				os.WriteFile("project/.git/info/exclude", withBlock([]byte("mine"), home+"/project", []string{"/.envo"}), 0o644))

			_, err := Detach(home + "/project")
			must(t, err)
			for path, want := range map[string]string{".codex/auth.json": "dead login", "project/.git/info/exclude": "mine"} {
				if got, _ := os.ReadFile(path); string(got) != want {
					t.Errorf("%s holds %q, want %q", path, got, want)
				}
			}
			left, _ := os.ReadDir("project")
			records, _ := os.ReadDir(journalDir())
			if len(left) != 1 || len(records) > 0 || exists(version1Path()) {
				t.Errorf("the workdir has %v, and the journal %v", left, records)
			}
		})
	}
}

// The first release wrote this journal: two worktrees that share a login's path.
func TestWorkdirsOfVersion1AreUndoneOneByOne(t *testing.T) {
	home := inHome(t, "a/.git/info", "a/.envo", "b/.envo", ".codex")
	installFixture(t, "journal-v1-two.json", version1Path())
	var exclude []byte
	for _, r := range readVersion1() {
		exclude = withBlock(exclude, r.Label, []string{"/.envo"})
		for _, links := range []map[string]string{r.Links, r.SharedLinks} {
			for path, text := range links {
				must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(text, path))
			}
		}
	}
	must(t, os.WriteFile("a/.git/info/exclude", append(exclude, "mine"...), 0o644))

	_, err := Detach(home + "/a")
	must(t, err)
	if entries, _ := Entries(); len(entries) != 1 || entries[0].Dir != home+"/b" || !exists("b/CLAUDE.md") || exists("a/CLAUDE.md") {
		t.Fatalf("the journal has %v", entries)
	}
	_, err = Detach(home + "/b")
	must(t, err)
	left, _ := filepath.Glob("[ab]/*")
	text, _ := os.ReadFile("a/.git/info/exclude")
	if len(left) != 1 || string(text) != "mine" || exists(".codex") || exists(".claude") || exists(version1Path()) {
		t.Errorf("left: %v, and the exclude file has %q", left, text)
	}
}

func attachWithoutAMount(dir string, links ...Link) (*Attachment, error) {
	plan := Plan{Links: func(string) []Link { return links }}
	return Attach(dir, plan, nil, func(Site) (func() bool, error) { return func() bool { return true }, nil })
}

func TestRecordOfALaterReleaseIsLeftAloneAndStopsNoOtherWorkdir(t *testing.T) {
	home := inHome(t, "theirs", "ours")
	theirs, err := attachWithoutAMount(home + "/theirs")
	must(t, err)
	path, text := filepath.Join(theirs.record.slot, recordFile), `{"version": 3, "links": []}`
	must(t, os.WriteFile(path, []byte(text), 0o600))

	_, err = Detach(home + "/theirs")
	if now, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "newer envofs") || string(now) != text {
		t.Errorf("got %v, and the record is now %s", err, now)
	}
	ours, err := attachWithoutAMount(home + "/ours")
	must(t, err)
	must(t, ours.Release(""))
}

func TestEndedRecordIsNotTakenForThatOfADirectoryWithItsInode(t *testing.T) {
	home := inHome(t, "project")
	a, err := attachWithoutAMount(home + "/project")
	must(t, err)
	must(t, a.Sync(Plan{Links: func(string) []Link { return nil }, Note: []byte(`"note"`)}), a.Release("a mishap"))
	if entry, err := Lookup(home + "/project"); err != nil || entry.Ending.Cause != "a mishap" || string(entry.Note) != `"note"` {
		t.Fatalf("got %+v, %v", entry, err)
	}

	must(t, os.Rename("project", "stranger"))
	a.record.Identity.Born--
	must(t, a.record.save())
	if entry, err := Lookup(home + "/stranger"); !errors.Is(err, ErrNoRecord) {
		t.Errorf("got %+v, %v", entry, err)
	}
}

func TestLinkThatIsRemovedDuringASurveyIsNotReportedMissing(t *testing.T) {
	home := inHome(t, "project")
	stays, goes := Link{Path: "stays", Target: "a"}, Link{Path: "goes", Target: "b"}
	a, err := attachWithoutAMount(home+"/project", stays, goes)
	must(t, err)
	places := a.Survey(Plan{Links: func(string) []Link {
		must(t, a.Sync(Plan{Links: func(string) []Link { return []Link{stays} }}))
		return []Link{stays, goes}
	}})
	if len(places) != 1 || places[0].Path != "stays" || places[0].State != Linked {
		t.Errorf("got %+v", places)
	}
}
