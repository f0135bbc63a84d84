package mask

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// A Fingerprint lets a process that must not have a value know it when it comes by.
// It tells the value's length and 40 bits, so it is only for one that cannot be guessed.
//
// It finds the whole value as it is, and no part or other form. A digest of each part
// would give the value away: one known part leaves a single byte to guess for the next.
type Fingerprint struct {
	length int
	// last and beforeLast are hashes of the value's last two grams. They let a search
	// look at every other place only, and rule nearly all of those out quickly.
	last, beforeLast uint16
	whole            uint16
}

const gramHashBits = 12

func hashOfGramBefore(text []byte, end int) uint16 {
	return uint16(binary.LittleEndian.Uint64(text[end-gramSize:end]) * hashFactor >> (64 - gramHashBits))
}

// FingerprintOf is for a value of PartLength bytes or more.
func FingerprintOf(value []byte) Fingerprint {
	end, sum := len(value), sha256.Sum256(value)
	return Fingerprint{end, hashOfGramBefore(value, end), hashOfGramBefore(value, end-1), binary.BigEndian.Uint16(sum[:])}
}

const fingerprintFormat = "%d.%x.%x.%x"

func (f Fingerprint) String() string {
	return fmt.Sprintf(fingerprintFormat, f.length, f.last, f.beforeLast, f.whole)
}

// ParseFingerprint reads what String wrote.
func ParseFingerprint(text string) (f Fingerprint, ok bool) {
	_, err := fmt.Sscanf(text, fingerprintFormat, &f.length, &f.last, &f.beforeLast, &f.whole)
	return f, err == nil && f.length >= PartLength && max(f.last, f.beforeLast) < 1<<gramHashBits
}

// Matches reports whether f is that of value.
func (f Fingerprint) Matches(value []byte) bool { return len(value) == f.length && f.ends(value) }

// ends reports whether text ends with the value.
func (f Fingerprint) ends(text []byte) bool {
	end := len(text)
	return end >= f.length && hashOfGramBefore(text, end) == f.last && hashOfGramBefore(text, end-1) == f.beforeLast &&
		FingerprintOf(text[end-f.length:]) == f
}

// A fingerprintSet holds the secrets that have a Fingerprint in place of a Value.
type fingerprintSet struct {
	secrets []Secret
	longest int
	hashes  *[1 << gramHashBits]uint8 // 1 for each that a secret has
}

func (x *fingerprintSet) add(secret Secret) {
	if x.hashes == nil {
		x.hashes = new([1 << gramHashBits]uint8)
	}
	f := secret.Fingerprint
	x.secrets, x.longest = append(x.secrets, secret), max(x.longest, f.length)
	x.hashes[f.last], x.hashes[f.beforeLast] = 1, 1
}

// feed calls found for each value that ends in p, which follows before in a stream, at the offset start.
func (x *fingerprintSet) feed(before, p []byte, start int64, found func(span)) {
	if len(x.secrets) == 0 {
		return
	}
	before, head := before[max(len(before)-x.longest, 0):], p[:min(len(p), x.longest)]
	x.find(slices.Concat(before, head), len(head), start-int64(len(before)), found)
	x.find(p, len(p)-len(head), start, found)
}

// find calls found for each value that ends in the last fresh bytes of text, which
// is a stream from the offset base on.
func (x *fingerprintSet) find(text []byte, fresh int, base int64, found func(span)) {
	for at := len(text) - fresh + 1; ; at += 2 {
		at = x.nextKnownGram(text, max(at, gramSize))
		if at > len(text) {
			return
		}
		for end := at; end <= min(at+1, len(text)); end++ {
			for _, secret := range x.secrets {
				if f := secret.Fingerprint; f.ends(text[:end]) {
					found(span{start: base + int64(end-f.length), end: base + int64(end), name: secret.Name})
				}
			}
		}
	}
}

// nextKnownGram tries the grams that end at end, end+2 and so on. It returns the
// end of the first whose hash x has, or the first that is beyond text.
//
//go:noinline
func (x *fingerprintSet) nextKnownGram(text []byte, end int) int {
	hashes := x.hashes
	// Eight at a time, since a turn of the loop costs more than a try.
	for ; end+14 <= len(text); end += 16 {
		t := (*[gramSize + 14]byte)(text[end-gramSize : end+14 : len(text)])[:]
		try := func(offset int) uint8 { return hashes[hashOfGramBefore(t, gramSize+offset)] }
		if try(0)|try(2)|try(4)|try(6)|try(8)|try(10)|try(12)|try(14) != 0 {
			break
		}
	}
	for end <= len(text) && hashes[hashOfGramBefore(text, end)] == 0 {
		end += 2
	}
	return end
}

// unfinished counts the bytes at the end of text that could be the start of a value.
// Nothing is known of those, so it is any word that is long enough to matter.
func (x *fingerprintSet) unfinished(text []byte) int {
	word := text[len(text)-min(len(text), max(x.longest-1, 0)):]
	for i, c := range slices.Backward(word) {
		if isBlank(c) {
			word = word[i+1:]
			break
		}
	}
	if len(word) < gramSize {
		return 0
	}
	return len(word)
}
