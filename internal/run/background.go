package run

import (
	"cmp"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
)

// BackgroundCommand is the hidden command of envofs that calls MaskBackground.
const BackgroundCommand = "_mask"

// handOver leaves a relay to a process of its own, for as long as something
// that the command put in the background writes to it. Waiting would hang
// `run -c 'server &'`, and closing it would kill the server with SIGPIPE.
func handOver(r *relay, items []secret.Item) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot go on masking what the command left in the background: %w", err)
		}
	}()
	cmd := proc.Detached(BackgroundCommand)
	cmd.Stdout, cmd.ExtraFiles = r.dst, []*os.File{r.outlet}
	if runtime.GOOS != "linux" {
		if cmd.Path, err = os.Executable(); err != nil {
			return err
		}
	}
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
	const outlet = 3
	unix.CloseOnExec(outlet) // which spares it
	proc.CloseInherited()
	text, err := crypto.ReadSecret(os.Stdin, secret.MaxSize)
	if err != nil {
		return err
	}
	items, err := secret.Decode(text.Bytes())
	if err != nil {
		return err
	}
	matcher := mask.New(secret.Secrets(items))
	defer matcher.Close()
	text.Close()
	w := matcher.NewWriter(os.Stdout)
	return cmp.Or(pump(w, os.NewFile(outlet, "the command's output")), w.Flush())
}
