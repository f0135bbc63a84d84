package mask

import (
	"encoding/binary"
	"math/bits"
)

// gramSize is the length of the strings that a filter holds.
const gramSize = 8

// A filter is a Bloom filter of grams, in which each gram has some bits of one
// word. It rules out most of a stream with one multiplication for each place
// that it is asked about.
type filter struct {
	unused []uint64 // the bits that no gram has
	shift  uint     // leaves of a hash the index of its word
	factor uint64   // of the hash; its low zeros shift out the bytes that do not count
	// patterns are the choices of bits. Loading one is quicker than making it.
	patterns [256]uint64
}

const hashFactor = 0x9e3779b97f4a7c15

// newFilter makes room for so many grams: 128 bits for each while that fits a processor's
// cache, and 32 or more after that. Only the first bytes of a gram count, as many as given.
func newFilter(grams, counted int) *filter {
	size := bits.Len(uint(max(grams/2, min(2*grams, 1<<16-1), 1023)))
	f := &filter{unused: make([]uint64, 1<<size), shift: uint(64 - size), factor: uint64(hashFactor) << (8 * (gramSize - counted))}
	for i := range f.unused {
		f.unused[i] = ^uint64(0)
	}
	for i := range f.patterns {
		hash := uint64(i+1) * hashFactor
		f.patterns[i] = 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63)
	}
	return f
}

// add records the gram that starts text, which need only have the bytes that count.
func (f *filter) add(text []byte) {
	if len(text) < gramSize {
		var padded [gramSize]byte
		copy(padded[:], text)
		text = padded[:]
	}
	hash := binary.LittleEndian.Uint64(text) * f.factor
	f.unused[hash>>f.shift] &^= f.patterns[byte(hash>>40)]
}

// next tries the grams of text at i, i+stride and so on. It returns the place
// of the first that may be in f, or the first place that has no whole gram.
//
//go:noinline
func (f *filter) next(text []byte, i, stride int) int {
	unused, shift, factor := f.unused, f.shift&63, f.factor
	for last := len(text) - gramSize; 0 <= i && i <= last; i += stride {
		hash := binary.LittleEndian.Uint64(text[i:i+gramSize:len(text)]) * factor
		if unused[hash>>shift]&f.patterns[byte(hash>>40)] == 0 {
			break
		}
	}
	return i
}
