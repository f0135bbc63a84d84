package crypto

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/segmentio/asm/base64"

	"github.com/envofs/envofs/internal/inplace"
)

const (
	formatUnbound = "envo-secretbox-v1"
	formatBound   = "envo-secretbox-v2"

	ivSize = 12
	// Overhead is the spare capacity that lets SealBox work in place.
	Overhead = 16
)

// ErrMismatch means that a box's tag did not verify. GCM cannot tell a wrong
// key from a wrong context or an altered box.
var ErrMismatch = errors.New("the key or context does not match, or the box was altered")

// A Box is a SecretBox: AES-256-GCM ciphertext that travels as JSON.
type Box struct {
	// Bound reports whether the box opens only in the context it was sealed for.
	Bound bool
	// Members travels beside the ciphertext, and the box does not authenticate it.
	// envofs adds this field to a bundle, for the list that leads to its key.
	Members []byte

	iv     []byte
	sealed []byte // ciphertext, then tag
}

// ParseBox decodes a box over the text that it came in, which the Box then owns.
func ParseBox(text []byte) (Box, error) {
	fields, err := inplace.Read(bytes.TrimPrefix(text, []byte("\uFEFF")), "", nil)
	if err != nil {
		return Box{}, err
	}
	var box Box
	switch format := fields.Get("format"); string(format) {
	case formatBound:
		box.Bound = true
	case formatUnbound:
	case "":
		return Box{}, errors.New("it is not a SecretBox")
	default:
		return Box{}, fmt.Errorf("its format is %.40q, which this envofs does not know", format)
	}
	if box.iv, err = decodeField(fields, "iv", ivSize); err != nil {
		return Box{}, err
	}
	tag, err := decodeField(fields, "tag", Overhead)
	if err != nil {
		return Box{}, err
	}
	if box.Members, err = base64.StdEncoding.DecodeString(string(fields.Get("members"))); err != nil {
		return Box{}, errors.New("its members are not base64")
	}
	// Base64 shrinks as it is decoded, so the output never catches up with the input.
	data := fields.Get("data")
	n, err := base64.StdEncoding.Decode(text, data)
	if err != nil || data == nil {
		return Box{}, errors.New("its data is not base64")
	}
	box.sealed = append(text[:n], tag...)
	return box, nil
}

func decodeField(fields inplace.Object, name string, size int) ([]byte, error) {
	if text := fields.Get(name); len(text) == base64.StdEncoding.EncodedLen(size) {
		if value, err := base64.StdEncoding.DecodeString(string(text)); err == nil && len(value) == size {
			return value, nil
		}
	}
	return nil, fmt.Errorf("its %s is not %d bytes of base64", name, size)
}

// Open authenticates the box and decrypts it in place, which uses it up.
// The plaintext starts where the text given to ParseBox did.
func (b Box) Open(key *Key, context string) ([]byte, error) {
	return b.openInto(b.sealed[:0], key, context)
}

// Fits reports whether Open would succeed, and leaves the box as it is.
func (b Box) Fits(key *Key, context string) bool {
	scratch, err := NewBuffer(len(b.sealed))
	if err != nil {
		return false
	}
	defer scratch.Close()
	Discreetly(func() { _, err = b.openInto(scratch.Bytes()[:0], key, context) })
	clear(scratch.Bytes())
	return err == nil
}

func (b Box) openInto(dst []byte, key *Key, context string) ([]byte, error) {
	if !b.Bound {
		context = ""
	}
	plain, err := key.aead().Open(dst, b.iv, b.sealed, []byte(context))
	if err != nil {
		return nil, ErrMismatch
	}
	return plain, nil
}

// OpenBox is ParseBox and then Open.
func OpenBox(key *Key, context string, text []byte) ([]byte, error) {
	box, err := ParseBox(text)
	if err != nil {
		return nil, err
	}
	return box.Open(key, context)
}

// SealBox encrypts plain, bound to context unless that is empty. It may
// overwrite plain, and the Box may then share its memory.
func SealBox(key *Key, context string, plain []byte) Box {
	iv := make([]byte, ivSize)
	rand.Read(iv)
	return Box{Bound: context != "", iv: iv, sealed: key.aead().Seal(plain[:0], iv, plain, []byte(context))}
}

// CompactReader returns the box as a bundle holds it. The text is made as it is read.
func (b Box) CompactReader() *io.SectionReader {
	tail := `"}`
	if len(b.Members) > 0 {
		tail = `","members":"` + base64.StdEncoding.EncodeToString(b.Members) + tail
	}
	return b.json(`{"format":%q,"iv":%q,"tag":%q,"data":"`, tail)
}

// Compact returns all that CompactReader gives.
func (b Box) Compact() []byte { return readWhole(b.CompactReader()) }

// Indented returns the box as a .enc file holds it.
func (b Box) Indented() []byte {
	return readWhole(b.json("{\n  \"format\": %q,\n  \"iv\": %q,\n  \"tag\": %q,\n  \"data\": \"", "\"\n}"))
}

func readWhole(r *io.SectionReader) []byte {
	text := make([]byte, r.Size())
	_, _ = r.ReadAt(text, 0) // memory cannot fail to be read
	return text
}

func (b Box) json(head, tail string) *io.SectionReader {
	format := formatUnbound
	if b.Bound {
		format = formatBound
	}
	data, tag := b.sealed[:len(b.sealed)-Overhead], b.sealed[len(b.sealed)-Overhead:]
	encoding := base64.StdEncoding
	text := boxText{fmt.Sprintf(head, format, encoding.EncodeToString(b.iv), encoding.EncodeToString(tag)), data, tail}
	return io.NewSectionReader(text, 0, int64(len(text.head)+encoding.EncodedLen(len(data))+len(tail)))
}

// A boxText is head, then data in base64, then tail.
type boxText struct {
	head string
	data []byte
	tail string
}

// ReadAt leaves it to a SectionReader to keep p within the text.
func (t boxText) ReadAt(p []byte, offset int64) (int, error) {
	encoding := base64.StdEncoding
	for done := 0; done < len(p); {
		rest, at := p[done:], int(offset)+done-len(t.head)
		switch size := encoding.EncodedLen(len(t.data)); {
		case at < 0:
			done += copy(rest, t.head[len(t.head)+at:])
		case at >= size:
			done += copy(rest, t.tail[at-size:])
		case at%4 != 0 || len(rest) < 4: // part of a group of four characters
			data := t.data[at/4*3:]
			done += copy(rest, encoding.EncodeToString(data[:min(3, len(data))])[at%4:])
		default:
			data := t.data[at/4*3:]
			data = data[:min(len(data), len(rest)/4*3)]
			encoding.Encode(rest[:encoding.EncodedLen(len(data))], data)
			done += encoding.EncodedLen(len(data))
		}
	}
	return len(p), nil
}
