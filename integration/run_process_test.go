package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/testenv"
)

// A runJob is a command that a test talks to while it runs.
type runJob struct {
	t       testing.TB
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     *os.File
	pending string // read, and not yet awaited
}

// startJob starts envofs in a process group of its own, on pipes.
func startJob(u *user, args ...string) *runJob {
	j := &runJob{t: u.t, cmd: u.command("envofs", args...)}
	out, w, err := os.Pipe()
	must(u.t, err)
	defer w.Close()
	j.in, err = j.cmd.StdinPipe()
	j.out, j.cmd.Stdout, j.cmd.Stderr, j.cmd.SysProcAttr.Setpgid = out, w, w, true
	must(u.t, err, j.cmd.Start())
	u.t.Cleanup(func() { _, _ = unix.Kill(-j.cmd.Process.Pid, unix.SIGKILL), out.Close() })
	return j
}

// startTerminalShell starts an interactive bash on a terminal of 24 by 80.
func startTerminalShell(u *user) *runJob {
	j := &runJob{t: u.t, cmd: u.with("PS1=prompt>", "TERM=dumb", "PACK="+runSource()).command("bash", "--norc", "--noediting", "-i")}
	terminal, err := pty.StartWithSize(j.cmd, &pty.Winsize{Rows: 24, Cols: 80})
	must(u.t, err)
	// Only a file that was non-blocking from the start obeys deadlines.
	fd, err := unix.FcntlInt(terminal.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	must(u.t, err, terminal.Close(), unix.SetNonblock(fd, true))
	terminal = os.NewFile(uintptr(fd), "terminal")
	j.in, j.out = terminal, terminal
	u.t.Cleanup(func() { _, _, _ = j.cmd.Process.Signal(unix.SIGHUP), terminal.Close(), j.cmd.Wait() })
	j.send("stty -echo; echo $((6 * 7))\n").await("42\r\nprompt>")
	return j
}

func (j *runJob) send(text string) *runJob {
	_, err := io.WriteString(j.in, text)
	must(j.t, err)
	return j
}

// await reads up to and including text, and returns what came before it.
func (j *runJob) await(text string) string {
	j.t.Helper()
	_ = j.out.SetReadDeadline(time.Now().Add(patience / 4))
	for buffer := make([]byte, 4096); ; {
		if before, after, ok := strings.Cut(j.pending, text); ok {
			j.pending = after
			return before
		}
		n, err := j.out.Read(buffer)
		if j.pending += string(buffer[:n]); err != nil {
			j.t.Fatalf("waiting for %q: %v, after %q", text, err, j.pending)
		}
	}
}

// next checks that text is what comes next.
func (j *runJob) next(text string) {
	j.t.Helper()
	if before := j.await(text); before != "" {
		j.t.Fatalf("got %q before %q", before, text)
	}
}

// end waits for the end of the output and of envofs.
func (j *runJob) end() syscall.WaitStatus {
	j.t.Helper()
	_, err := io.Copy(io.Discard, j.out)
	must(j.t, err)
	_ = j.cmd.Wait()
	return j.cmd.ProcessState.Sys().(syscall.WaitStatus)
}

func TestRunDeliversEachSignalOnce(t *testing.T) {
	// It spins, since a signal just before a wait would not end the wait.
	const reporter = `for s in HUP INT QUIT TERM USR1 USR2 WINCH; do trap "echo got SIG$s" $s; done; echo ready; while :; do :; done`
	j := startJob(newUser(t), "run", runSource(), "--attach", "-c", reporter)
	j.await("ready\n")
	pid := j.cmd.Process.Pid
	deliver := func(target int, signal unix.Signal) {
		t.Helper()
		must(t, unix.Kill(target, signal))
		j.next("got " + unix.SignalName(signal) + "\n")
	}
	for _, signal := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGWINCH} {
		// Two pending signals count as one, so envofs waits until the first is taken.
		must(t, unix.Kill(pid, unix.SIGSTOP))
		_, err := unix.Wait4(pid, nil, unix.WUNTRACED, nil)
		must(t, err)
		deliver(-pid, signal)
		must(t, unix.Kill(pid, unix.SIGCONT))
		deliver(pid, unix.SIGUSR2) // a repeat would come before one of these
		deliver(pid, unix.SIGUSR2)
		deliver(pid, signal)
	}
}

func TestRunExitsAsItsCommandDid(t *testing.T) {
	u := newUser(t)
	u.write("not-executable", "")
	for _, mode := range []string{"--mask", "--no-mask"} {
		u.envofs("run", runSource(), mode, "-c", "exit 42").exits(42).hides("envofs")
		u.envofs("run", runSource(), mode, "--", "no-such-command").exits(127).says("command not found")
		u.envofs("run", runSource(), mode, "--", "./absent").exits(127)
		u.envofs("run", runSource(), mode, "--", "./not-executable").exits(126).says("permission denied")
	}
	for signal, want := range map[unix.Signal]syscall.WaitStatus{unix.SIGTERM: 143 << 8, unix.SIGINT: syscall.WaitStatus(unix.SIGINT)} {
		j := startJob(u, "run", runSource(), "--mask", "-c", "echo ready; exec sleep 100")
		j.next("ready\n")
		must(t, j.cmd.Process.Signal(signal))
		if got := j.end(); got != want {
			t.Errorf("after %v the wait status is %#x, want %#x", signal, got, want)
		}
	}
}

func TestRunKeepsHangupsIgnoredUnderNohup(t *testing.T) {
	newUser(t).run("nohup", binDir+"/envofs", "run", runSource(), "--mask", "-c", "kill -HUP $$ $PPID; echo alive").ok().prints("alive\n")
}

func TestRunOnATerminal(t *testing.T) {
	for _, mode := range []string{"--mask", "--no-mask", "--attach"} {
		t.Run(mode, func(t *testing.T) {
			u := newUser(t)
			u.write("job", `
				test -t 0 && test -t 1 && test -t 2 && echo "terminals of $(stty size <&2)"
				echo "$MULTILINE"
				printf 'name? '; read name; echo "hello $name"
				trap 'echo interrupted' INT
				trap 'echo continued' CONT
				trap 'echo "now $(stty size <&2)"' WINCH
				trap 'exit 42' QUIT
				echo ready
				while :; do :; done`)
			sh := startTerminalShell(u)
			sh.send("envofs run $PACK " + mode + " -- dash job\n").await("terminals of 24 80\r\n")
			if mode == "--mask" {
				sh.next("<envofs:MULTILINE>\r\n")
			}
			sh.await("name? ")
			sh.send("you\n").next("hello you\r\nready\r\n")
			for range 2 {
				sh.send("\x03").next("interrupted\r\n")
				sh.send("\x1a").await("Stopped")
				sh.await("prompt>")
				sh.send("fg\n").await("dash job\r\n")
				sh.next("continued\r\n")
			}
			must(t, pty.Setsize(sh.out, &pty.Winsize{Rows: 50, Cols: 132}))
			sh.await("now 50 132\r\n")
			sh.send("\x1c").await("prompt>")
			sh.send("echo status $?\n").next("status 42\r\n")
		})
	}
}

func TestPagerOnAMaskedTerminalTakesKeys(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "less")
	sh := startTerminalShell(newUser(t))
	sh.send("stty -g\n")
	modes := sh.await("prompt>")
	sh.send(`TERM=xterm envofs run $PACK --mask -c '{ seq 100; printenv MULTILINE; } | less; read name; echo "hello $name"'` + "\n").await("23\r")
	sh.send("G").await("<envofs:MULTILINE>")
	sh.send("q").await("\x1b[?1049l") // it leaves its screen
	sh.send("you\n").await("hello you\r\n")
	sh.await("prompt>")
	sh.send("stty -g\n").next(modes)

	// A curses program sets the modes through its output, and reads its input.
	sh.send(`envofs run $PACK --mask -c 'stty -icanon <&1; echo ready; exec head -c 3'` + "\n").await("ready\r\n")
	sh.send("\x1a").await("prompt>")
	sh.send("fg\n").await("head -c 3")
	sh.send("abc").await("abc")
	sh.await("prompt>")
	sh.send("stty -g\n").next(modes)
}

func TestRunServesStdioWithoutBannerOrDelay(t *testing.T) {
	for _, mode := range []string{"--mask", "--no-mask"} {
		j := startJob(newUser(t), "run", runSource(), mode, "--", "cat")
		for i := range 200 {
			message := fmt.Sprintf("{\"id\":%d,\"bytes\":\"%s\"}\r\n", i, []byte{byte(i), 0, 0xff})
			j.send(message).next(message)
		}
		j.send("a prompt that ends as a secret starts: f").next("a prompt that ends as a secret starts: f")
		j.in.Close()
		if status := j.end(); status != 0 {
			t.Errorf("the wait status is %#x", status)
		}
	}
}

func TestRunMasksASecretSplitAtEveryOffset(t *testing.T) {
	j := startJob(newUser(t), "run", runSource(), "--mask", "--", "cat")
	for i := 1; i < len(runSecret); i++ {
		// Once the marker is back, the first part has been through on its own.
		j.send("|" + runSecret[:i]).next("|")
		j.send(runSecret[i:] + "\n")
		// A stalled machine looks like a prompt, at which a short start is released.
		if before := j.await(runSecretMasked + "\n"); before != "" && (i > 7 || before != runSecret[:i]) {
			t.Errorf("split at %d, %q got through", i, before)
		}
	}
}

func TestRunKeepsTheOrderOfStdoutAndStderr(t *testing.T) {
	newUser(t).sh(`
		envofs run "$1" --mask -c 'for i in $(seq 1 2 2000); do echo $i; echo $((i + 1)) >&2; done' >log 2>&1
		seq 2000 | cmp - log`, runSource()).ok()
}

func TestRunPassesOnAllOutputToASlowReader(t *testing.T) {
	newUser(t).sh(`envofs run "$1" --mask -- seq 25000 | { sleep 0.3; cmp - <(seq 25000); }`, runSource()).ok()
}

func TestRunLetsAClosedPipeEndTheCommand(t *testing.T) {
	newUser(t).sh(`envofs run "$1" --mask -- yes | head -n 1`, runSource()).exits(141).prints("y\n").hides("envofs")
}

func TestRunFailsWhenOutputIsLost(t *testing.T) {
	newUser(t).sh(`envofs run "$1" --mask -- echo text >/dev/full`, runSource()).exits(1).says("no space left")
}

func TestRunReturnsWhileABackgroundProcessGoesOnMasked(t *testing.T) {
	u := newUser(t)
	u.sh(`mkfifo go; envofs run "$1" --mask -c '(read line <go; echo "late $OPENAI_API_KEY") & echo early'; echo returned; echo >go`, runSource()).
		ok().prints("early\nreturned\nlate " + runSecretMasked + "\n")
	u.sh(`envofs run "$1" --mask -c 'yes & echo $! >pid' >/dev/null; kill $(cat pid)`, runSource()).ok()
}

func TestRunPassesFurtherDescriptorsAndNoneOfItsOwn(t *testing.T) {
	const script = `'cat <&3 >&9; exec ls /proc/self/fd' 3<<<through 9>&1`
	u := newUser(t)
	for _, mode := range []string{"--mask", "--no-mask", "--attach"} {
		u.sh(`envofs run "$1" $2 -c `+script, runSource(), mode).ok().says("through\n").prints(u.sh("sh -c " + script).ok().Stdout)
	}
}

func TestRunLeavesShortAndPlainValuesAlone(t *testing.T) {
	u := newUser(t)
	source := packOfValues(u, map[string]string{"A": "1", "B": "true", "C": "8080", "REGION": "eu-central-1", "KEY": runSecret}, "REGION")
	u.envofs("run", source, "--mask", "-c", "echo $A $B $C $REGION").ok().prints("1 true 8080 eu-central-1\n").hides("envofs")
}
