package envfile

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/internal/testenv"
)

// Its only letter spells no program, and it has no redirection.
var awkward = rapid.StringOfN(rapid.RuneFrom([]rune("QQQ1é_./:@-=+,%#~$`'\"\\ \t\n")), 0, 6, -1)

// sourced returns what a shell holds in A after script, and any complaint.
func sourced(shell []string, script string) string {
	command := exec.Command(shell[0], append(shell[1:], "-c", script+"\nprintf %s \"$A\"")...)
	command.Env = []string{"HOME=/nonexistent", "PATH=/nonexistent"}
	out, _ := command.CombinedOutput()
	return string(out)
}

func eachShell(t *testing.T, property func(t *rapid.T, shell []string)) {
	for _, shell := range [][]string{{"bash", "--norc"}, {"dash"}, {"busybox", "sh"}} {
		t.Run(shell[0], func(t *testing.T) {
			shell[0] = testenv.Program(t, shell[0])
			rapid.Check(t, func(t *rapid.T) { property(t, shell) })
		})
	}
}

func TestShellAgreesWheneverNoMisreadingIsForetold(t *testing.T) {
	eachShell(t, func(t *rapid.T, shell []string) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "part") }
		quote := pick("", `"`, "'")
		text := pick("", " ", "export ") + pick("A=", "A=", "A=", "A= ") + quote + awkward.Draw(t, "value") + quote + pick("", " # note", "#note", "\r") + "\n"
		file := Parse([]byte(text))
		defer file.Close()
		if len(file.Entries) != 1 || string(file.Entries[0].text) != text || file.Entries[0].ShellMisreads() {
			t.Skip()
		}
		if got := sourced(shell, text); got != string(file.Entries[0].Value) {
			t.Fatalf("for %q the shell has %q, and we have %q", text, got, file.Entries[0].Value)
		}
	})
}

func TestExportGivesAShellTheExactValue(t *testing.T) {
	eachShell(t, func(t *rapid.T, shell []string) {
		value := strings.ReplaceAll(awkward.Draw(t, "value")+rapid.String().Draw(t, "more"), "\x00", "")
		var script bytes.Buffer
		WriteExport(&script, "A", []byte(value))
		if got := sourced(shell, script.String()); got != value {
			t.Fatalf("%s gave %q", &script, got)
		}
	})
}

func TestMisreadingsAreForetoldOnlyWhereTheyHappen(t *testing.T) {
	for text, want := range map[string]struct{ shell, docker bool }{
		"A=fake-key_1/2:3@4": {false, false},
		"  A=YWJj==":         {false, false},
		"A=":                 {false, false},
		`A="two \"words\""`:  {false, true},
		`A='$x'`:             {false, true},
		"A=1 # note":         {false, true},
		"export A=1":         {false, true},
		"A=two words":        {true, false},
		"a.b=1":              {true, false},
		"A=1\r\n":            {true, false},
		`A="pa$$word"`:       {true, true},
		`A="line\nline"`:     {true, true},
		`A="joined"#to-this`: {true, true},
		`A= ""`:              {true, true},
		"A = 1":              {true, true},
	} {
		file := Parse([]byte(text))
		if entry := file.Entries[0]; entry.ShellMisreads() != want.shell || entry.DockerMisreads() != want.docker {
			t.Errorf("%q: want %+v", text, want)
		}
		file.Close()
	}
	for _, value := range []string{`"quoted"`, `"open`, "a\nb"} {
		if !NewEntry("A", []byte(value), []byte("A="+value+"\n")).ShellMisreads() {
			t.Errorf("a provider's key of %q passes as safe for a shell", value)
		}
	}
}
