package crypto

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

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
	if !b.Bound {
		context = ""
	}
	plain, err := key.aead().Open(b.sealed[:0], b.iv, b.sealed, []byte(context))
	if err != nil {
		return nil, ErrMismatch
	}
	return plain, nil
}

// SealBox encrypts plain, bound to context unless that is empty. It may
// overwrite plain, and the Box may then share its memory.
func SealBox(key *Key, context string, plain []byte) Box {
	iv := make([]byte, ivSize)
	rand.Read(iv)
	return Box{context != "", iv, key.aead().Seal(plain[:0], iv, plain, []byte(context))}
}

// Compact returns the box as a bundle holds it.
func (b Box) Compact() []byte {
	return b.json(`{"format":%q,"iv":%q,"tag":%q,"data":"`, `"}`)
}

// Indented returns the box as a .enc file holds it.
func (b Box) Indented() []byte {
	return b.json("{\n  \"format\": %q,\n  \"iv\": %q,\n  \"tag\": %q,\n  \"data\": \"", "\"\n}")
}

func (b Box) json(head, tail string) []byte {
	format := formatUnbound
	if b.Bound {
		format = formatBound
	}
	data, tag := b.sealed[:len(b.sealed)-Overhead], b.sealed[len(b.sealed)-Overhead:]
	encoding := base64.StdEncoding
	text := fmt.Appendf(nil, head, format, encoding.EncodeToString(b.iv), encoding.EncodeToString(tag))
	start, size := len(text), encoding.EncodedLen(len(data))
	text = slices.Grow(text, size+len(tail))[:start+size]
	encoding.Encode(text[start:], data)
	return append(text, tail...)
}
