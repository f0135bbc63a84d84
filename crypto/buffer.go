package crypto

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// A Buffer is memory outside the Go heap and outside core dumps, large enough
// for a whole pack. It is released by Close, or once neither it nor anything
// sealed in it can be reached.
type Buffer struct {
	mapping []byte
	size    int
	cleanup runtime.Cleanup
}

// NewBuffer returns a Buffer of size zero bytes. Pages that are never written
// cost nothing.
func NewBuffer(size int) (*Buffer, error) {
	unit := os.Getpagesize()
	if size >= hugePage/2 {
		unit = hugePage // page faults are most of the cost of filling a buffer
	}
	mapping, err := tryMapMemory(roundUp(max(size, 1), unit))
	if err != nil {
		return nil, fmt.Errorf("cannot reserve %d MiB of memory: %w", size>>20, err)
	}
	preferHugePages(mapping)
	b := &Buffer{mapping: mapping, size: size}
	b.cleanup = runtime.AddCleanup(b, unmapMemory, mapping)
	return b, nil
}

// Bytes returns the content. The caller keeps b reachable while it uses them.
func (b *Buffer) Bytes() []byte { return b.mapping[:b.size] }

// Truncate keeps the first n bytes and gives the pages after them back.
func (b *Buffer) Truncate(n int) {
	end := roundUp(n, os.Getpagesize())
	clear(b.mapping[n:end])
	avoidHugePages(b.mapping)
	_ = unix.Madvise(b.mapping[end:], unix.MADV_DONTNEED) // at worst they stay in use
	b.size = n
}

// Close releases the memory at once. Nothing sealed in it may be used again.
func (b *Buffer) Close() {
	if b.mapping != nil {
		b.cleanup.Stop()
		unmapMemory(b.mapping)
		b.mapping, b.size = nil, 0
	}
}

func tryMapMemory(size int) ([]byte, error) {
	mapping, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		excludeFromDumps(mapping)
	}
	return mapping, err
}

// mapMemory is for small sizes, where running out of memory is as fatal as it
// is for make.
func mapMemory(size int) []byte {
	mapping, err := tryMapMemory(size)
	if err != nil {
		panic("crypto: out of memory: " + err.Error())
	}
	return mapping
}

func unmapMemory(mapping []byte) { _ = unix.Munmap(mapping) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
