package secret

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/testenv"
)

const value = "thursday-harbour-71"

// inTree makes files, of which those that start with "-> " are links, in a new
// current directory.
func inTree(t *testing.T, files map[string]string) *Scanner {
	t.Chdir(t.TempDir())
	for path, content := range files {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, link := strings.CutPrefix(content, "-> "); err == nil && link {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	s := newScanner([]mask.Secret{{Name: "PASS", Value: []byte(value)}, {Name: "PIN", Value: []byte("1234")}})
	t.Cleanup(s.Close)
	return s
}

func expect[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFindsValuesInTextAndBinaryFilesOnce(t *testing.T) {
	s := inTree(t, map[string]string{"d/a.jsonl": "1234\n> " + value, "d/b.db": "SQLite\x00" + value, "d/clean": "", "d/" + value: value})
	if err := syscall.Mkfifo("d/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	s.Path("d/")
	s.Path("./d/a.jsonl")
	expect(t, s.Report.Findings,
		Finding{"PASS", "d/a.jsonl", 2, 7, false}, Finding{"PASS", "d/b.db", 1, 7, true}, Finding{"PASS", "d/<envofs:PASS>", 1, 0, false})
	expect(t, s.Report.TooShort, "PIN")
	expect(t, []int{s.Report.Files}, 4)
}

func TestStaysOutOfMounts(t *testing.T) {
	s := inTree(t, map[string]string{".envo/secrets/env": value, ".env.d/dev.local": "-> ../.envo/secrets/env", ".envoy": value})
	s.mounts, s.followLinks = []string{realPath(".envo")}, true
	s.Path(".")
	s.Path(".env.d/dev.local")
	expect(t, s.Report.Findings, Finding{"PASS", "./.envoy", 1, 0, false})
	expect(t, s.Report.Skipped, Omission{"./.envo", "it is an envofs mount"}, Omission{".env.d/dev.local", "it is in an envofs mount"})
}

func TestLinksAreFollowedOrListed(t *testing.T) {
	tree := map[string]string{"disk/a": value, "disk/loop": "-> ../home", "home/projects": "-> ../disk", "home/broken": "-> nowhere"}
	s := inTree(t, tree)
	s.Path("home")
	expect(t, s.Report.Findings)
	expect(t, s.Report.Skipped, Omission{"home/projects", "it is a symbolic link"})

	s = inTree(t, tree)
	s.followLinks = true
	s.Path("home")
	expect(t, s.Report.Findings, Finding{"PASS", "home/projects/a", 1, 0, false})
	expect(t, s.Report.Unreadable)
}

func TestValueInTheFileItCameFromIsNoLeak(t *testing.T) {
	s := inTree(t, map[string]string{"auth.json": value, "copy": value})
	s.expect("PASS", "auth.json")
	s.expect("OTHER", "copy")
	s.Path(".")
	expect(t, s.Report.Findings, Finding{"PASS", "./copy", 1, 0, false})
}

func TestWhatCannotBeReadIsReported(t *testing.T) {
	s := inTree(t, nil)
	s.Path("absent")
	s.Stream("-", io.MultiReader(strings.NewReader(value), iotest.ErrReader(io.ErrUnexpectedEOF)))
	expect(t, s.Report.Unreadable, Omission{"absent", "no such file or directory"}, Omission{"-", "unexpected EOF"})
	expect(t, s.Report.Names(), "PASS")
}

func TestTranscriptsAreTheFoldersThatExist(t *testing.T) {
	home, moved := testenv.Home(t), t.TempDir()
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	t.Setenv("PI_CODING_AGENT_DIR", "")
	t.Setenv("CODEX_HOME", moved)
	if err := os.Mkdir(home+"/.claude", 0o700); err != nil {
		t.Fatal(err)
	}
	expect(t, transcriptFolders(), home+"/.claude", moved)
}
