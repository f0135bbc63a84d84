package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync"
	"unicode/utf8"
)

// A sieve tells which stretches of a stream no search need read. Unlike the
// searches' own filters, it works before squeezing, which is most of their cost.
//
// Each byte has a random code, or zero if squeezing might drop it. So the bytes
// of any place within a match add up to the same as some bytes of a form do,
// however the match is wrapped or quoted. The sieve holds all such sums.
type sieve struct {
	codes [256]uint32
	sums  []uint64 // a bit for each sum, by its top bits
	shift uint
	// shortest is the fewest bytes that a match has, other than blanks.
	shortest int
	// mostBlanks is the most that any one form has.
	mostBlanks int
	// foreign has the top bit of each byte of a sample, if every form is in ASCII.
	// That alone rules out most samples of a binary file.
	foreign uint32
}

const (
	// sampleSize is how many bytes of the stream are added up at first.
	sampleSize = 5
	// shortestSieved and shortestSkip are the least that repay the trouble.
	shortestSieved, shortestSkip = 1 << 10, 64
)

// sieveRules are the sets of squeezeRules that a text may be under. With fewer of them, more bytes have a code.
var sieveRules = [...]uint8{always | afterSpace, afterAnything, afterAnything | inColourCode}

// Hasten makes m several times faster on long streams, if it has few secrets.
// It finds the same, but the values could then be worked out from the heap.
func (m *Matcher) Hasten() {
	for i, rules := range sieveRules {
		m.sieves[i] = sync.OnceValue(func() *sieve { return m.newSieve(rules) })
	}
}

// sieveFor returns one for a text whose first byte is under these rules, or nil.
func (m *Matcher) sieveFor(text []byte, under uint8) *sieve {
	switch {
	case m.sieves[0] == nil || len(text) < shortestSieved:
		return nil
	case under&inColourCode != 0 || bytes.IndexByte(text, escapeByte) >= 0:
		return m.sieves[2]()
	case under&afterBackslash != 0 || bytes.IndexByte(text, '\\') >= 0:
		return m.sieves[1]()
	}
	return m.sieves[0]()
}

func isBlank(c byte) bool { return squeezeRules[c].droppedIf&always != 0 }

// newSieve returns nil if the forms are too many or too short for a sieve to pay.
func (m *Matcher) newSieve(rules uint8) *sieve {
	s := &sieve{shortest: windowSize}
	texts := [][]byte{m.arena.Bytes(), m.parts.text.Bytes()}
	for _, set := range []formSet{m.exact, m.loose} {
		for _, form := range set.forms {
			solid := 0
			for _, c := range form.text {
				if !isBlank(c) {
					solid++
				}
			}
			s.shortest, s.mostBlanks = min(s.shortest, solid), max(s.mostBlanks, len(form.text)-solid)
		}
	}
	const mostText, bitsForEachByte = 64 << 10, 256
	size := len(texts[0]) + len(texts[1])
	if size > mostText || s.shortest < minLoose {
		return nil
	}
	width := bits.Len(uint(max(size, 1) * bitsForEachByte))
	s.sums, s.shift = make([]uint64, 1<<width/64), uint(32-width)
	random := rand.New(rand.NewPCG(1, 1))
	for c := range s.codes {
		if squeezeRules[c].droppedIf&rules == 0 {
			s.codes[c] = random.Uint32() | 1
		}
	}
	s.add(0)
	s.foreign = 0x80808080
	for _, text := range texts {
		s.addSums(text)
	}
	return s
}

// addSums records every run of codes in text that is as long as a sample or half a match, or shorter.
func (s *sieve) addSums(text []byte) {
	var endingHere [max(sampleSize, (windowSize+1)/2)]uint32
	for _, c := range text {
		if c >= utf8.RuneSelf {
			s.foreign = 0
		}
		if s.codes[c] == 0 {
			continue
		}
		copy(endingHere[1:], endingHere[:])
		endingHere[0] = 0
		for i := range endingHere {
			endingHere[i] += s.codes[c]
			s.add(endingHere[i])
		}
	}
}

func (s *sieve) add(sum uint32) { s.sums[sum>>s.shift/64] |= 1 << (sum >> s.shift % 64) }

func (s *sieve) has(sum uint32) bool { return s.sums[sum>>s.shift/64]>>(sum>>s.shift%64)&1 != 0 }

// clearStretch returns the first long stretch of text that no match overlaps. If there is none, it is empty.
//
// Samples are so close together that every match has one with sampleSize solid bytes
// of the match from there on. So in a row of samples that none has, there is no match
// between that many solid bytes after the first, and the last.
func (s *sieve) clearStretch(text []byte) (start, end int) {
	stride := s.shortest - sampleSize + 1
	for first, at := 0, 0; ; at += stride {
		at = s.nextKnownSample(text, at, stride)
		last, atEnd := at-stride, at > len(text)-sampleSize
		blanks := leadingBlanks(text[min(at, len(text)):])
		inGap := blanks > longestGap+2*s.mostBlanks
		at += blanks
		if !atEnd && !inGap && !s.mayBeWithin(text, at) {
			continue
		}
		_, start = s.sumOfSolid(text, first, +1, sampleSize)
		switch {
		case last-start >= shortestSkip:
			return start, last
		case inGap:
			return at - blanks + s.mostBlanks, at - s.mostBlanks
		case atEnd:
			return len(text), len(text)
		}
		first = at + stride
	}
}

func leadingBlanks(text []byte) int {
	n := 0
	for n+8 <= len(text) && binary.LittleEndian.Uint64(text[n:]) == 0 { // disk images and archives are full of these
		n += 8
	}
	for n < len(text) && isBlank(text[n]) {
		n++
	}
	return n
}

// nextKnownSample tries the samples at at, at+stride and so on. It returns the
// place of the first whose sum s has, or the first place that has no whole sample.
//
//go:noinline
func (s *sieve) nextKnownSample(text []byte, at, stride int) int {
	codes, sums, shift, foreign := &s.codes, s.sums, s.shift&31, s.foreign
	for last := len(text) - sampleSize; 0 <= at && at <= last; at += stride {
		b := (*[sampleSize]byte)(text[at : at+sampleSize : len(text)])
		if binary.LittleEndian.Uint32(b[:])&foreign != 0 {
			continue
		}
		bit := (codes[b[0]] + codes[b[1]] + codes[b[2]] + codes[b[3]] + codes[b[4]]) >> shift
		if sums[bit/64]>>(bit%64)&1 != 0 {
			break
		}
	}
	return at
}

// mayBeWithin reports whether a match could go on for sampleSize solid bytes from a place.
// Half of it would also have to lie on one side or the other.
func (s *sieve) mayBeWithin(text []byte, at int) bool {
	half := (s.shortest + 1) / 2
	return s.mayHave(text, at, +1, sampleSize) && (s.mayHave(text, at, +1, half) || s.mayHave(text, at-1, -1, half))
}

func (s *sieve) mayHave(text []byte, at, direction, count int) bool {
	sum, end := s.sumOfSolid(text, at, direction, count)
	return end < 0 || end >= len(text) || s.has(sum)
}

// sumOfSolid adds up count bytes that are no blanks, from a place on in one direction.
// It returns the place after them, which is outside text if there are too few.
func (s *sieve) sumOfSolid(text []byte, at, direction, count int) (sum uint32, end int) {
	for ; count > 0 && 0 <= at && at < len(text); at += direction {
		sum += s.codes[text[at]]
		if !isBlank(text[at]) {
			count--
		}
	}
	return sum, at
}
