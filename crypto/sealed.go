package crypto

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
)

// Sealed is content that this process keeps encrypted (AES-CTR) under a random
// key of its own. It never leaves memory, so it needs no tag. A Sealed is
// immutable and cheap to copy, and the zero value is empty.
type Sealed struct {
	ciphertext []byte
	nonce      uint64
	sum        uint64
	owner      *Buffer // of ciphertext, if that is not on the heap
}

var (
	lastNonce  atomic.Uint64
	sumSeed    = maphash.MakeSeed()
	processKey = sync.OnceValue(func() cipher.Block {
		var key [keySize]byte
		rand.Read(key[:])
		block, _ := aes.NewCipher(key[:]) // fails only on a bad size
		return block
	})
)

// Seal returns a sealed copy of plain.
func Seal(plain []byte) Sealed { return seal(make([]byte, len(plain)), plain, nil) }

// Seal encrypts part, which is a slice of b, where it lies.
func (b *Buffer) Seal(part []byte) Sealed { return seal(part, part, b) }

func seal(dst, plain []byte, owner *Buffer) Sealed {
	if len(plain) == 0 {
		return Sealed{}
	}
	s := Sealed{dst, lastNonce.Add(1), maphash.Bytes(sumSeed, plain), owner}
	s.xor(dst, plain, 0)
	return s
}

// xor encrypts or decrypts src, which starts at offset in the content.
func (s Sealed) xor(dst, src []byte, offset int64) {
	var blocks [2 * aes.BlockSize]byte
	counter, keystream := blocks[:aes.BlockSize], blocks[aes.BlockSize:]
	binary.BigEndian.PutUint64(counter, s.nonce)
	// A stream copies the key schedule, which takes longer than a short value does block by block.
	const short = 8 * aes.BlockSize
	for len(src) > 0 {
		binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
		skip := offset % aes.BlockSize
		if skip == 0 && len(src) > short {
			cipher.NewCTR(processKey(), counter).XORKeyStream(dst, src)
			break
		}
		processKey().Encrypt(keystream, counter)
		n := subtle.XORBytes(dst, src, keystream[skip:])
		dst, src, offset = dst[n:], src[n:], offset+int64(n)
	}
	clear(keystream)
}

// Detach returns the same content without the rest of the Buffer that it lies in.
// Content that is most of its Buffer stays there.
func (s Sealed) Detach() Sealed {
	if s.owner == nil || s.Len() > s.owner.size/2 {
		return s
	}
	detached := Sealed{bytes.Clone(s.ciphertext), s.nonce, s.sum, nil}
	runtime.KeepAlive(s.owner)
	return detached
}

// Len returns the length of the plaintext.
func (s Sealed) Len() int { return len(s.ciphertext) }

// Sum is a keyed hash of the plaintext. Within one process, equal sums mean
// equal content.
func (s Sealed) Sum() uint64 { return s.sum }

// ReadAt decrypts part of the content into p.
func (s Sealed) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, errors.New("crypto: negative offset")
	}
	rest := s.ciphertext[min(offset, int64(s.Len())):]
	n := min(len(p), len(rest))
	s.xor(p, rest[:n], offset)
	runtime.KeepAlive(s.owner)
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// AppendTo decrypts the content onto the end of dst, and returns that part.
func (s Sealed) AppendTo(dst *Secret) []byte {
	plain := dst.Extend(s.Len())
	_, _ = s.ReadAt(plain, 0) // fills it exactly
	return plain
}

// Open decrypts the whole content.
func (s Sealed) Open() *Secret {
	secret := new(Secret)
	Discreetly(func() { s.AppendTo(secret) })
	return secret
}

// Reader returns a stream of the plaintext, for content that is no secret.
func (s Sealed) Reader() *io.SectionReader { return io.NewSectionReader(s, 0, int64(s.Len())) }
