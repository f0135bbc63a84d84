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
	hashes  *[1 << gramHashBits]bool
}

func (x *fingerprintSet) add(secret Secret) {
	if x.hashes == nil {
		x.hashes = new([1 << gramHashBits]bool)
	}
	f := secret.Fingerprint
	x.secrets, x.longest = append(x.secrets, secret), max(x.longest, f.length)
	x.hashes[f.last], x.hashes[f.beforeLast] = true, true
}

// find calls found for each value that ends in the last fresh bytes of text, which
// is a stream from the offset base on.
func (x *fingerprintSet) find(text []byte, fresh int, base int64, found func(span)) {
	if x.hashes == nil {
		return
	}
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
	for ; end+6 <= len(text); end += 8 { // four at a time, since the loop costs as much as a try
		four := (*[gramSize + 6]byte)(text[end-gramSize:])[:]
		if hashes[hashOfGramBefore(four, gramSize)] || hashes[hashOfGramBefore(four, gramSize+2)] ||
			hashes[hashOfGramBefore(four, gramSize+4)] || hashes[hashOfGramBefore(four, gramSize+6)] {
			break
		}
	}
	for end <= len(text) && !hashes[hashOfGramBefore(text, end)] {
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
