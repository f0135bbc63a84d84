package crypto

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Secret is plaintext in memory that is locked against swap and left out of
// core dumps. It cannot be printed or marshalled, and is closed like a file.
// The zero value is empty and ready for writing.
type Secret struct {
	data []byte // its capacity is the whole mapping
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
	for len(s.data) <= limit {
		filled := len(s.data)
		n, err := r.Read(s.Extend(max(cap(s.data)-filled, 1024)))
		s.Truncate(filled + n)
		if err == io.EOF && len(s.data) <= limit {
			return s, nil
		} else if err != nil && err != io.EOF {
			s.Close()
			return nil, err
		}
	}
	s.Close()
	return nil, ErrTooLong
}

// Bytes returns the plaintext. It is valid until the next write or Close.
func (s *Secret) Bytes() []byte { return s.data }

// Extend adds n zero bytes and returns them for the caller to fill.
func (s *Secret) Extend(n int) []byte {
	filled := len(s.data)
	if filled+n > cap(s.data) {
		larger := mapMemory(roundUp(max(filled+n, 2*filled), os.Getpagesize()))
		if unix.Mlock(larger) != nil {
			lockRefused.Store(true)
		}
		copy(larger, s.data)
		s.Close()
		s.data = larger
	}
	s.data = s.data[:filled+n]
	return s.data[filled:]
}

// Truncate wipes and drops all but the first n bytes.
func (s *Secret) Truncate(n int) {
	clear(s.data[n:])
	s.data = s.data[:n]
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
	if whole := s.data[:cap(s.data)]; len(whole) > 0 {
		clear(whole)
		unmapMemory(whole)
	}
	s.data = nil
}

// Format prints a placeholder for every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "<secret>") }

// MarshalText fails, and with it every encoder.
func (Secret) MarshalText() ([]byte, error) { return nil, errors.New("a secret cannot be marshalled") }
