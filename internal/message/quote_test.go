package message

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func TestTerminalSpellsOutWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{
		`手順 "1" \ é`:             `手順 "1" \ é`,
		"a\x1b[2J\r\n\tb":        `a\x1b[2J\r\n\tb`,
		"\u202egpj.exe":          `\u202egpj.exe`,
		"\u009b\u2028\x7f":       `\u009b\u2028\x7f`,
		"\xff\x9b\uFFFD\xe3\x81": "\\xff\\x9b\uFFFD\\xe3\\x81",
	} {
		if got := ForTerminal(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestMarkdownSpanCannotBeClosedFromInside(t *testing.T) {
	for text, want := range map[string]string{
		"name":      "`name`",
		"":          "` `",
		"`a`":       "`` `a` ``",
		"a```b":     "```` a```b ````",
		"a\n\n# hi": "`a\\n\\n# hi`",
	} {
		if got := ForMarkdown(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestShellReadsEachQuotedWordAsItWas(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("a1é_./:@%+,-=~#*?[]{}$`'\"\\!&;|<>() \t\n")), 0, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		script, want := `printf '%s\0'`, ""
		for _, w := range rapid.SliceOfN(word, 1, 20).Draw(t, "words") {
			script, want = script+" "+ForShell(w), want+w+"\x00"
		}
		if got, err := exec.Command("sh", "-c", script).Output(); string(got) != want {
			t.Fatalf("%s printed %q, %v", script, got, err)
		}
	})
}

func TestGitIgnoresTheNamedPathAndNoOther(t *testing.T) {
	git, dir := testenv.Program(t, "git"), testenv.Home(t)
	ignored := []string{"a*", "b?", "[cd]", `e\f`, "trailing ", "#g", "!h", "i\nj", "k"}
	others := []string{"ax", "bx", "c", "ef", "j", "sub/k", "trailing"}
	run := func(args ...string) string {
		out, err := exec.Command(git, append([]string{"-C", dir}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run("init", "-q")
	patterns := ""
	for _, name := range ignored {
		patterns += ForGitIgnore(name) + "\n"
	}
	write(".git/info/exclude", patterns)
	for _, name := range slices.Concat(ignored, others) {
		write(name, "")
	}
	if got := run("ls-files", "-z", "--others", "--exclude-standard"); got != strings.Join(others, "\x00")+"\x00" {
		t.Errorf("git sees %q", got)
	}
}
