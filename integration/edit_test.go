package integration

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

const backToText = "Go back to your text? (Y/n)"

// newEditingUser has a pack, and a memory filesystem of their own.
func newEditingUser(t *testing.T) (u *user, memory string) {
	u = newUser(t)
	memory = u.in(u.Root + "/memory").Dir
	must(t, syscall.Mount("memory", memory, "tmpfs", 0, ""))
	t.Cleanup(func() {
		if left, _ := os.ReadDir(memory); len(left) > 0 {
			t.Errorf("%v is left in memory", left)
		}
		must(t, syscall.Unmount(memory, syscall.MNT_DETACH))
	})
	u = u.with("XDG_RUNTIME_DIR=" + memory)
	u.piping("PW=CANARY-old\nURL=db://u:${PW}@h\nA=1\nB=1\n").packed("acme/dev", "--from-env", "-")
	return u, memory
}

// editing returns the user with an editor that runs the next of scripts each time,
// with the text in $1 and the user's own home.
func (u *user) editing(scripts ...string) *user {
	editor := "HOME=" + u.Home + "; echo >> ~/rounds; case $(wc -l < ~/rounds) in\n"
	for i, script := range scripts {
		editor += string(rune('1'+i)) + ") " + script + ";;\n"
	}
	u.write("~/rounds", "")
	u.write("~/editor", editor+"*) exit 9;; esac\n")
	return u.with("EDITOR=sh -e ~/editor")
}

func (u *user) wantDotenv(text string) {
	u.t.Helper()
	u.envofs("export", "acme/dev", "--format", "dotenv").ok().prints(text)
}

func TestEditChangesWhatWasEditedAndNothingElse(t *testing.T) {
	t.Parallel()
	u, _ := newEditingUser(t)
	for script, outcome := range map[string]string{
		"true":                                "no new version",
		`sed -i "s/^A=1/A = '1' # one/" "$1"`: "no new version",
		`echo C=1 >> "$1"; exit 1`:            "the editor failed",
		`echo 'C="CANARY' >> "$1"`:            "no assignment on line 7",
		`sed -i /^PW/d "$1"`:                  "URL refers to PW",
		`echo C=op://a/b/c >> "$1"`:           "# envofs: literal",
		`: > "$1"`:                            "has no variables",
		`echo C=1 >> "$1"; kill $(cat ~/pid); exec cat ~/fifo`: "the editor failed",
	} {
		u.sh("rm -f ~/fifo; mkfifo ~/fifo").ok()
		r := u.editing(script).sh("echo $$ > ~/pid; exec envofs edit acme/dev").says(outcome).hides("CANARY")
		if (r.Exit == 0) != (outcome == "no new version") {
			r.fail("want another exit status after %s", script)
		}
	}
	u.with("VISUAL=code --wait").envofs("edit", "acme/dev").exits(1).says("keeps copies")
	u.editing(`grep -qF '${PW}' "$1"; sed -i 's/CANARY-old/CANARY-new/; /^A=/d' "$1"; echo 'C=$B$B' >> "$1"`).
		envofs("edit", "acme/dev", "-m", "rotate").ok().says("acme/dev v2", "PW, URL").hides("CANARY")
	u.wantDotenv("PW=CANARY-new\nURL=db://u:CANARY-new@h\nB=1\nC=11\n")
}

func TestEditGoesBackToTheTextAfterAMistake(t *testing.T) {
	t.Parallel()
	u, _ := newEditingUser(t)
	const mistake = `printf 'C=3\nD="open\n' >> "$1"`
	u.editing(mistake).answering("edit acme/dev", backToText, "n\r").exits(1).says("line 8", "discarded")
	u.editing(mistake).answering("edit acme/dev", backToText, "\x03").exits(1)
	u.editing(mistake, `sed -i 's/"open/4/' "$1"`).answering("edit acme/dev", backToText, "\r").ok().says("acme/dev v2")
	u.wantDotenv("PW=CANARY-old\nURL=db://u:CANARY-old@h\nA=1\nB=1\nC=3\nD=4\n")
}

func TestEditUndoesNothingThatOthersDidMeanwhile(t *testing.T) {
	t.Parallel()
	u, _ := newEditingUser(t)
	meanwhile := func(lines string) string {
		return "printf '" + lines + "' | envofs pack acme/dev --from-env - >/dev/null; "
	}
	u.editing(meanwhile(`PW=CANARY-new\nC=1`)+`sed -i s/A=1/A=2/ "$1"`).envofs("edit", "acme/dev").ok().says("acme/dev v3")
	u.editing(meanwhile(`A=3`)+`sed -i /^A=/d "$1"`).envofs("edit", "acme/dev").exits(1).says("someone else changed A")
	u.wantDotenv("PW=CANARY-new\nURL=db://u:CANARY-new@h\nA=3\nB=1\nC=1\n")

	// Once told, the person keeps the other's A, and insists on their own B.
	u.editing(meanwhile(`A=theirs\nB=theirs`)+`sed -i 's/A=3/A=ours/; s/B=1/B=ours/' "$1"`, `sed -i s/A=ours/A=3/ "$1"`).
		answering("edit acme/dev", backToText, "y\r").ok().says("someone else changed A, B")
	u.wantDotenv("PW=CANARY-new\nURL=db://u:CANARY-new@h\nA=theirs\nB=ours\nC=1\n")
}

func TestEditClearsAwayWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	u, memory := newEditingUser(t)
	u.editing("kill -9 $(cat ~/pid)").sh("echo $$ > ~/pid; exec envofs edit acme/dev").exits(-1)
	u.run("grep", "-rq", "CANARY", memory).ok()
	u.editing(`EDITOR=true envofs edit acme/dev; test -f "$1"`).envofs("edit", "acme/dev").ok()
}

func TestEditRefusesWithoutAMemoryFilesystem(t *testing.T) {
	t.Parallel()
	u, _ := newEditingUser(t)
	u.with("XDG_RUNTIME_DIR=", "TMPDIR=/proc", "EDITOR=cat").
		run("unshare", "-m", "sh", "-ec", "mount --bind /proc/sys /dev/shm; envofs edit acme/dev").exits(1).says("would reach a disk").hides("CANARY")
}

func TestVimWritesNoValueToADisk(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	testenv.Program(t, "vim")
	u, memory := newEditingUser(t)
	kept := u.in("~/kept").Dir
	u.write("~/.vimrc", strings.ReplaceAll("set nocompatible swapfile directory=@ backup backupcopy=yes backupskip= backupdir=@ undofile undodir=@ viminfo+=n@/info\n", "@", kept))
	u.write("~/keys", "/CANARY-old\ryyC"+"CANARY-new\x1b:preserve\r:wq\r")
	u.write("~/wrapper", `exec vim "$@"`)
	trace := u.Root + "/trace"
	written := regexp.MustCompile(`^\d+ +\w+\(\d+<([^>]*)>`)
	for _, editor := range []string{"vim", "vim -u ~/.vimrc", "sh ~/wrapper"} {
		u.piping("CANARY-old").packed("acme/dev", "--set", "PW")
		u.with("EDITOR="+editor+" -s ~/keys").run("strace", "-f", "-qq", "-y", "-s", "1000000", "-o", trace, "-e", "trace=/write|sendfile|splice|copy_file_range",
			"envofs", "edit", "acme/dev").ok()
		u.envofs("get", "acme/dev", "URL").ok().prints("db://u:CANARY-new@h")
		inMemory := 0
		for line := range strings.Lines(readFile(t, trace)) {
			switch target := written.FindStringSubmatch(line); {
			case !strings.Contains(line, "CANARY"):
			case target != nil && strings.HasPrefix(target[1], memory+"/"):
				inMemory++
			case target == nil || !strings.HasPrefix(target[1], "pipe:"): // the screen
				t.Errorf("%s wrote a value: %.200s", editor, line)
			}
		}
		if inMemory < 2 {
			t.Errorf("the trace shows %d writes of the text, so it proves nothing", inMemory)
		}
		u.run("find", kept, "-type", "f").prints("")
	}

	// By itself, this vim leaves values on the disk.
	u.write("own.env", "PW=CANARY-old\n")
	u.run("vim", "-s", u.path("~/keys"), "own.env").ok()
	u.run("grep", "-rq", "CANARY", kept).ok()
}

func TestOnlyAWriterEditsAndACopyHasNoMembers(t *testing.T) {
	t.Parallel()
	u, _ := newEditingUser(t)
	reader := newUser(t).withOwnKey("bob").with("EDITOR=cat")
	u.adds(reader, "bob", "reader").ok()
	u.editing(`sed -i s/CANARY-old/CANARY-new/ "$1"`).envofs("edit", "acme/dev", "--bundle", "b").ok()
	reader.envofs("edit", "acme/dev", "--bundle", u.path("b")).exits(1).says("writer").hides("CANARY")
	reader.envofs("pack", "bob/dev", "--from", u.path("b")).ok()
	reader.envofs("get", "bob/dev", "URL").ok().prints("db://u:CANARY-new@h")
	u.envofs("get", reader.path("~/.local/share/envofs/packs/bob/dev"), "URL").exits(1).says("does not match")
}
