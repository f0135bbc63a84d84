package supervise

import (
	"bufio"
	"io"
	"os/exec"
	"strconv"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// Any of these may be /bin/sh.
func TestWitnessReportsEachSignalBeforeItAnswersInEveryShell(t *testing.T) {
	testenv.HeedSignals()
	for _, args := range [][]string{{"dash"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, args[0]), append(args[1:], Script(witnessScript(forwarded))[1:]...)...)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		answers := bufio.NewScanner(stdout)
		ask := func() (seen string) {
			_, _ = io.WriteString(stdin, "\n")
			for answers.Scan() && answers.Text() != "" {
				seen += answers.Text()
			}
			return seen
		}
		ask()
		for range 20 {
			for _, signal := range forwarded {
				_ = cmd.Process.Signal(signal)
				if seen := ask(); seen != strconv.Itoa(int(signal)) {
					t.Fatalf("%s saw %q after %v", args[0], seen, signal)
				}
			}
		}
		stdin.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", args[0], err)
		}
	}
}
