package integration

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/envofs/envofs/internal/testenv"
)

// TestTabCompletesInEachShell types at a real prompt. A function named envofs
// records each line that is entered.
func TestTabCompletesInEachShell(t *testing.T) {
	t.Parallel()
	const posixRecorder = `envofs() { case $1 in __complete) command envofs "$@" ;; *) echo "$*" >>~/lines ;; esac; }`
	for shell, setup := range map[string]string{
		"bash --norc": "source <(envofs completion bash); " + posixRecorder,
		"zsh -f":      "autoload -U compinit; compinit -uD; source <(envofs completion zsh); " + posixRecorder,
		"fish -N": "envofs completion fish | source; " +
			`function envofs; if test $argv[1] = __complete; command envofs $argv; else; echo "$argv" >>~/lines; end; end`,
	} {
		t.Run(shell, func(t *testing.T) {
			argv := strings.Fields(shell)
			testenv.Program(t, argv[0])
			u := newUser(t).with("TERM=xterm")
			u.write("pack.bundle", "")
			u.write("~/lines", "")
			cmd := u.command(argv[0], argv[1:]...)
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 400})
			must(t, err)
			var screen bytes.Buffer
			var reading sync.WaitGroup
			reading.Go(func() { _, _ = screen.ReadFrom(terminal) })

			keys, want := setup+"\n", ""
			for typed, completed := range map[string]string{
				"refr\t":                       "refresh",
				"help doc\t":                   "help doctor",
				"up --allow-u\t":               "up --allow-uid",
				"up --secrets cl\t":            "up --secrets closed",
				"up --secrets=cl\t":            "up --secrets=closed",
				"mount --harness pi,cod\t":     "mount --harness pi,codex",
				"pack a/b --auth openr\t":      "pack a/b --auth openrouter",
				"completion z\t":               "completion zsh",
				"mount pa\t":                   "mount pack.bundle",
				"mount --key-file pa\t":        "mount --key-file pack.bundle",
				"mount --key-file=pa\t":        "mount --key-file=pack.bundle",
				"inspect -- --jso\t":           "inspect -- --jso",
				"unmount --h\t":                "unmount --help",
				"mount --foreground --harn\t ": "mount --foreground --harness",
			} {
				keys, want = keys+"envofs "+typed+"\n", want+completed+"\n"
			}
			_, err = terminal.WriteString(keys + "exit\n")
			must(t, err, cmd.Wait(), terminal.Close())
			reading.Wait()
			if got := readFile(t, u.path("~/lines")); got != want {
				t.Errorf("got:\n%swant:\n%sscreen:\n%q", got, want, screen.String())
			}
		})
	}
}

func TestCompletionRefusesAnUnknownShell(t *testing.T) {
	newUser(t).envofs("completion", "csh").exits(2).says("bash, zsh, fish")
}

func TestManualAndCompletionHaveEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	compile(builder(t), `cd "$1"; go run -buildvcs=false -tags manual ./cmd/envofs _manual >"$2"`, testenv.Root(), u.path("envofs.1"))
	manual := u.run(testenv.Program(t, "groff"), "-ww", "-k", "-man", "-Tutf8", "-P-cbou", "-rLL=300n", "envofs.1").ok()
	if manual.Stderr != "" {
		manual.fail("want no warning")
	}
	manual.says("FSTAB", "allow-uid=UID", "ENVIRONMENT", "CREDENTIALS_DIRECTORY", "EXIT STATUS", "<envofs:NAME>", "[ARG...]", "envofs members remove", "--role")
	commands := u.envofs("__complete", "").ok().hides("_")
	for _, command := range u.listedCommands() {
		commands.says(command + "\t")
		help, flags := u.envofs(command, "--help").ok().Stdout, u.envofs("__complete", command, "-").ok()
		for _, flag := range regexp.MustCompile(`(?m)^  (?:-\w,|   ) (--[a-z-]+)`).FindAllStringSubmatch(help, -1) {
			flags.says(flag[1] + "\t")
			if flag[1] != "--help" {
				manual.says(flag[1])
			}
		}
		for example := range strings.Lines(examplesIn(t, help)) {
			manual.says(example) // so that it can be pasted
		}
	}
}
