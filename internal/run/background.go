package run

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/environ"
	"github.com/envofs/envofs/internal/mask"
)

// BackgroundCommand is the hidden command of envofs that calls MaskBackground.
const BackgroundCommand = "mask-background"

// handOver leaves a relay to a process of its own, for as long as something
// that the command put in the background writes to it. Waiting would hang
// `run -c 'server &'`, and closing it would kill the server with SIGPIPE.
func handOver(r *relay, items []environ.Item) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot go on masking what the command left in the background: %w", err)
		}
	}()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, BackgroundCommand)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.ExtraFiles = "/", []string{}, r.dst, []*os.File{r.outlet}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it ends when its writers have
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	if err := cmd.Start(); err != nil {
		return err
	}
	var text crypto.Secret
	defer text.Close()
	for _, item := range items {
		item.AppendTo(&text)
	}
	_, err = stdin.Write(text.Bytes())
	return err
}

// MaskBackground is the other side of handOver. It reads the items from stdin,
// and then masks descriptor 3 onto stdout.
func MaskBackground() error {
	text, err := crypto.ReadSecret(os.Stdin, environ.MaxSize)
	if err != nil {
		return err
	}
	items, err := environ.Decode(text.Bytes())
	if err != nil {
		return err
	}
	matcher := mask.New(environ.Secrets(items))
	defer matcher.Close()
	text.Close()
	w := matcher.NewWriter(os.Stdout)
	return cmp.Or(pump(w, os.NewFile(3, "the command's output")), w.Flush())
}
