package crypto

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Secret is plaintext in memory that is locked against swap and left out of
// core dumps. It cannot be printed or marshalled, and is closed like a file.
// The zero value is empty and ready for writing.
type Secret struct {
	// Not a slice: fmt prints an unexported field without asking its Format.
	start          *byte
	size, capacity int
}

var lockRefused atomic.Bool

// LockRefused reports whether the kernel has declined to lock any Secret of
// this process, which happens past RLIMIT_MEMLOCK.
func LockRefused() bool { return lockRefused.Load() }

// NewSecret returns a Secret of size zero bytes.
func NewSecret(size int) *Secret {
	s := new(Secret)
	s.Extend(size)
	return s
}

// ErrTooLong is returned by ReadSecret for input past its limit.
var ErrTooLong = errors.New("input is too long")

// ReadSecret reads r to its end, which must come within limit bytes.
func ReadSecret(r io.Reader, limit int) (*Secret, error) {
	s := new(Secret)
	for {
		filled := s.size
		n, err := r.Read(s.Extend(2048)) // small, since what a short read leaves is wiped
		s.Truncate(filled + n)
		if s.size > limit {
			err = ErrTooLong
		}
		if err == io.EOF {
			return s, nil
		}
		if err != nil {
			s.Close()
			return nil, err
		}
	}
}

// Bytes returns the plaintext. It is valid until the next write or Close.
func (s *Secret) Bytes() []byte { return unsafe.Slice(s.start, s.capacity)[:s.size] }

// Extend adds n zero bytes and returns them for the caller to fill.
func (s *Secret) Extend(n int) []byte {
	filled := s.size
	if filled+n > s.capacity {
		larger := mapMemory(roundUp(max(filled+n, 2*filled), os.Getpagesize()))
		if unix.Mlock(larger) != nil {
			lockRefused.Store(true)
		}
		copy(larger, s.Bytes())
		s.Close()
		s.start, s.capacity = &larger[0], len(larger)
	}
	s.size = filled + n
	return s.Bytes()[filled:]
}

// Truncate wipes and drops all but the first n bytes.
func (s *Secret) Truncate(n int) {
	clear(s.Bytes()[n:])
	s.size = n
}

// Write appends p. It never fails, nor do WriteString and WriteByte.
func (s *Secret) Write(p []byte) (int, error) { return copy(s.Extend(len(p)), p), nil }

// WriteString appends text.
func (s *Secret) WriteString(text string) (int, error) { return copy(s.Extend(len(text)), text), nil }

// WriteByte appends c.
func (s *Secret) WriteByte(c byte) error {
	s.Extend(1)[0] = c
	return nil
}

// Close wipes and releases the plaintext, and leaves s empty.
func (s *Secret) Close() {
	if whole := s.Bytes()[:s.capacity]; len(whole) > 0 {
		clear(whole)
		unmapMemory(whole)
	}
	*s = Secret{}
}

// Format prints a placeholder for every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "<secret>") }

// MarshalText fails, and with it every encoder.
func (Secret) MarshalText() ([]byte, error) { return nil, errors.New("a secret cannot be marshalled") }
