package keys

import (
	"errors"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/message"
)

// Export writes the key that load returns to out, unless it would be shown to an
// agent or on a terminal.
func Export(out *os.File, load func() (*crypto.Key, error)) error {
	if err := agent.Refuse("keygen --export"); err != nil {
		return err
	}
	if term.IsTerminal(int(out.Fd())) {
		return message.WithHint(errors.New("--export does not show the key on a terminal"),
			"pipe it, as in `envofs keygen --export | gh secret set ENVO_KEY`")
	}
	key, err := load()
	if err != nil {
		return err
	}
	defer key.Close()
	return writeHex(out, key)
}

func writeHex(w io.Writer, key *crypto.Key) error {
	text := key.Hex()
	defer text.Close()
	text.WriteByte('\n')
	_, err := w.Write(text.Bytes())
	return err
}
