package pack

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// A Bundle is a pack as one encrypted blob. Its text is made as it is read, so
// that it is not held in memory beside the ciphertext.
type Bundle struct {
	*io.SectionReader
	buffer *crypto.Buffer
}

// Close releases the bundle's memory.
func (b *Bundle) Close() { b.buffer.Close() }

// SealBundle makes the pack's bundle, for a registry's ref or, if ref is zero,
// for a file.
func (p *Pack) SealBundle(key *crypto.Key, ref Ref) (*Bundle, error) {
	const head, tail = `{"format":"` + bundleFormat + `","files":[`, "]}"
	// Each part's place is worked out first, so that all can be written at once.
	parts, starts := p.parts(), []int{len(head)}
	for _, part := range parts {
		size, err := part.bundledSize()
		if err != nil {
			return nil, err
		}
		starts = append(starts, starts[len(starts)-1]+size)
	}
	end := starts[len(parts)] - 1 // the last entry has no comma
	size := end + len(tail)
	list := p.membersEnvelope()
	if base64.StdEncoding.EncodedLen(size+len(list)) > MaxSize-1024 { // the box has a header too
		return nil, fmt.Errorf("as a bundle, %w", ErrTooLarge)
	}
	buffer, err := crypto.NewBuffer(size + crypto.Overhead)
	if err != nil {
		return nil, err
	}
	payload := buffer.Bytes()[:size]
	err = crypto.InParallel(len(parts), func(i int) error { return parts[i].writeEntries(payload[starts[i]:starts[i+1]]) })
	if err != nil {
		buffer.Close()
		return nil, err
	}
	copy(payload, head)
	copy(payload[end:], tail)
	box := crypto.SealBox(key, ref.context(), payload)
	box.Members = list
	return &Bundle{box.CompactReader(), buffer}, nil
}

// An entry of a bundle is its entryHead, the file in base64, and entryTail.
const entryTail = `"},`

func entryHead(f Header) []byte {
	head := bytes.NewBufferString(`{"path":`)
	inplace.WriteString(head, []byte(f.Path))
	fmt.Fprintf(head, `,"mode":%d,"data":"`, f.mode())
	return head.Bytes()
}

// bundledSize returns the length of the tree's entries in a bundle.
func (t *Tree) bundledSize() (size int, err error) {
	if t.Files == 0 {
		return 0, fmt.Errorf("the skill %q has only empty directories, which a bundle cannot carry", t.Name)
	}
	var unfit error
	err = t.Walk(func(f Header, _ Content) {
		if f.IsDir() {
			return
		}
		if !utf8.ValidString(f.Path) {
			unfit = fmt.Errorf("the path %q is not UTF-8, which a bundle requires", f.Path)
		}
		size += len(entryHead(f)) + base64.StdEncoding.EncodedLen(f.Size) + len(entryTail)
	})
	return size, cmp.Or(err, unfit)
}

// writeEntries fills space, which has the tree's bundledSize.
func (t *Tree) writeEntries(space []byte) error {
	chunk := make([]byte, 3<<15) // a multiple of 3, so that only the last is padded
	defer clear(chunk)
	return t.EachFile(func(f Header, content io.Reader) error {
		if f.IsDir() {
			return nil
		}
		space = space[copy(space, entryHead(f)):]
		for left := f.Size; left > 0; left -= len(chunk) {
			n, err := io.ReadFull(content, chunk[:min(left, len(chunk))])
			if err != nil {
				return err
			}
			encoded := base64.StdEncoding.EncodedLen(n)
			base64.StdEncoding.Encode(space[:encoded:encoded], chunk[:n])
			space = space[encoded:]
		}
		space = space[copy(space, entryTail):]
		return nil
	})
}
