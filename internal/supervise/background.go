package supervise

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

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
func handOver(r *relay) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot go on masking what the command left in the background: %w", err)
		}
	}()
	cmd := proc.Detached(BackgroundCommand)
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	// Our stderr would keep its reader waiting, and a container may have no
	// /dev/null. Writes to the reading end of a pipe go nowhere too.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = reader, r.dst, reader
	cmd.ExtraFiles = []*os.File{r.outlet}
	err = cmd.Start()
	reader.Close()
	if err != nil {
		return err
	}
	message := encodeHandover(r.tail, r.masker.current())
	defer message.Close()
	_, err = writer.Write(message.Bytes())
	return err
}

// MaskBackground is the other side of handOver. It reads the message from
// stdin, and then masks descriptor 3 onto stdout.
func MaskBackground() error {
	const outlet = 3
	unix.CloseOnExec(outlet) // CloseInherited leaves such a descriptor open
	proc.CloseInherited()
	message, err := crypto.ReadSecret(os.Stdin, 2*secret.MaxSize)
	if err != nil {
		return err
	}
	defer message.Close()
	tail, items, err := decodeHandover(message.Bytes())
	if err != nil {
		return err
	}
	matcher := mask.New(secret.Secrets(items))
	defer matcher.Close()
	m := &masker{dst: os.Stdout, items: items, watch: secret.NewWatch(items), writer: matcher.Resume(os.Stdout, tail)}
	defer m.close()
	if err := pump(m, os.NewFile(outlet, "the command's output")); err != nil {
		return err
	}
	return m.writer.Flush()
}

// A handoverHeader starts the message. The tail's text and the items follow.
type handoverHeader struct{ Passed, TextSize, ItemsSize uint32 }

func encodeHandover(tail mask.Tail, items []secret.Item) *crypto.Secret {
	headerSize := binary.Size(handoverHeader{})
	message := crypto.NewSecret(headerSize)
	message.Write(tail.Text)
	for _, item := range items {
		item.AppendTo(message)
	}
	itemsSize := len(message.Bytes()) - headerSize - len(tail.Text)
	header := handoverHeader{uint32(tail.Passed), uint32(len(tail.Text)), uint32(itemsSize)}
	_, _ = binary.Encode(message.Bytes(), binary.LittleEndian, header) // there is room
	return message
}

// decodeHandover refuses a message whose sender was killed while writing it.
// With some of the items, the values of the others would get through.
func decodeHandover(message []byte) (mask.Tail, []secret.Item, error) {
	var header handoverHeader
	n, err := binary.Decode(message, binary.LittleEndian, &header)
	rest := message[n:]
	if err != nil || int64(len(rest)) != int64(header.TextSize)+int64(header.ItemsSize) || header.Passed > header.TextSize {
		return mask.Tail{}, nil, errors.New("the list of values to mask is cut short")
	}
	items, err := secret.Decode(rest[header.TextSize:])
	return mask.Tail{Text: rest[:header.TextSize], Passed: int(header.Passed)}, items, err
}
