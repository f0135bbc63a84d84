package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sort"

	"github.com/envofs/envofs/crypto"
)

// A partIndex finds the windows of the secrets' random parts: every run of
// windowSize bytes in their squeezed forms.
type partIndex struct {
	// text holds pieces, with a separator before and after each. A match that
	// starts in a window goes on for as long as the stream agrees with its piece.
	text   crypto.Secret
	pieces []piece
	random []Range // of text

	filter *filter  // of every gram in a window
	table  []uint32 // open addressing; where in text a window starts, or 0
	shift  uint
}

type piece struct {
	start int
	name  string
}

// separator is never in squeezed text.
const separator = 0

// add records a form, of which these ascending ranges are random.
func (x *partIndex) add(name string, text []byte, random []Range) {
	if len(x.pieces) == 0 {
		x.text.WriteByte(separator)
	}
	start := len(x.text.Bytes())
	x.text.Extend(len(text))
	all, done := x.text.Bytes()[:start], 0
	squeezeTo := func(end int) int {
		under := always
		if done > 0 {
			under = squeezeRules[text[done-1]].next
		}
		all = appendSqueezed(all, text[done:end], under)
		done = end
		return len(all)
	}
	for _, r := range random {
		from := squeezeTo(r.Start)
		if to := squeezeTo(r.End); to-from >= windowSize {
			x.random = append(x.random, Range{from, to})
		}
	}
	x.text.Truncate(squeezeTo(len(text)))
	x.text.WriteByte(separator)
	x.pieces = append(x.pieces, piece{start, name})
}

func (x *partIndex) countGrams() (grams int) {
	for _, r := range x.random {
		grams += r.End - r.Start - gramSize + 1
	}
	return grams
}

func (x *partIndex) makeFilter() {
	x.filter = newFilter(x.countGrams(), gramSize)
	text := x.text.Bytes()
	for _, r := range x.random {
		for i := r.Start; i <= r.End-gramSize; i++ {
			x.filter.add(text[i:])
		}
	}
}

func (x *partIndex) makeTable() {
	grams := x.countGrams()
	size := bits.Len(uint(grams + grams/4))
	x.table, x.shift = make([]uint32, 1<<size), uint(64-size)
	text := x.text.Bytes()
	for _, r := range x.random {
		for i := r.Start; i <= r.End-windowSize; i++ {
			if slot := x.slot(text, text[i:i+windowSize]); *slot == 0 {
				*slot = uint32(i)
			}
		}
	}
}

// slot returns the entry of the table that has window, or else an empty one.
func (x *partIndex) slot(text, window []byte) *uint32 {
	const tail = windowSize - gramSize
	first, last := binary.LittleEndian.Uint64(window), binary.LittleEndian.Uint64(window[tail:])
	high, low := bits.Mul64(first^0x9e3779b97f4a7c15, last^0xe7037ed1a0b428db)
	for i := int((high ^ low) >> x.shift); ; i = (i + 1) & (len(x.table) - 1) {
		at := x.table[i]
		if at == 0 || binary.LittleEndian.Uint64(text[at:]) == first && binary.LittleEndian.Uint64(text[at+tail:]) == last {
			return &x.table[i]
		}
	}
}

// find returns the first window of the index in stream[from:], and where in
// x.text it is. If there is none, at is 0.
func (x *partIndex) find(stream []byte, from int) (start, at int) {
	// Every window holds one of the grams at this distance from each other.
	const stride = windowSize - gramSize + 1
	text := x.text.Bytes()
	for gram := from + stride - 1; ; gram += stride {
		gram = x.filter.next(stream, gram, stride)
		if gram > len(stream)-gramSize {
			return 0, 0
		}
		for start = gram - stride + 1; start <= min(gram, len(stream)-windowSize); start++ {
			if at := *x.slot(text, stream[start:start+windowSize]); at != 0 {
				return start, int(at)
			}
		}
	}
}

// has reports whether text, of gramSize bytes or more, is in a random part. It is
// exact, so that no ordinary text is held back because of the filter's mistakes.
func (x *partIndex) has(text []byte) bool {
	if x.filter.next(text[:gramSize], 0, 1) != 0 {
		return false
	}
	for _, r := range x.random {
		if bytes.Contains(x.text.Bytes()[r.Start:r.End], text) {
			return true
		}
	}
	return false
}

func (x *partIndex) nameAt(at int) string {
	after := sort.Search(len(x.pieces), func(i int) bool { return x.pieces[i].start > at })
	return x.pieces[after-1].name
}

// A partSearch follows one squeezed stream through a partIndex.
type partSearch struct {
	index *partIndex
	// recent is the stream from the position base on. Between reads it holds too
	// little for a window.
	recent []byte
	base   int64
	// latest is the last match. If the stream has agreed with its piece ever
	// since, expected is where in the index's text it would go on; else it is 0.
	latest   span
	expected int
	// windowEnd is the position after the window that latest grew from.
	windowEnd int64
}

// read takes what has been appended to s.recent, and calls found with the
// positions of each match. One that reaches the end is given again as it grows.
func (s *partSearch) read(stream *squeezer, found func(span)) {
	text := s.index.text.Bytes()
	for from := 0; ; {
		if s.expected == 0 {
			start, at := s.index.find(s.recent, from)
			if at == 0 {
				break
			}
			s.begin(stream, start, at)
		}
		end := int(s.latest.end - s.base)
		for end < len(s.recent) && s.recent[end] == text[s.expected] {
			end++
			s.expected++
		}
		s.latest.end = s.base + int64(end)
		if end == len(s.recent) {
			found(s.latest)
			break
		}
		match := s.latest
		// The first window stays whole: all but its last byte may have been passed on.
		if n := strays(stream, match.end, -1); text[s.expected] != separator && match.end-n >= s.windowEnd {
			match.end -= n
		}
		found(match)
		s.expected, from = 0, max(end-windowSize+1, 0)
	}
	old := max(len(s.recent)-windowSize+1, 0)
	s.recent = append(s.recent[:0], s.recent[old:]...)
	s.base += int64(old)
}

// begin starts a match at a window, and extends it backwards.
func (s *partSearch) begin(stream *squeezer, start, at int) {
	text := s.index.text.Bytes()
	end := s.base + int64(start+windowSize)
	s.expected, s.windowEnd = at+windowSize, end
	for start > 0 && s.base+int64(start) > s.latest.end && s.recent[start-1] == text[at-1] {
		start--
		at--
	}
	first := s.base + int64(start)
	overlaps := first < s.latest.end
	s.latest = span{start: first, end: end, name: s.index.nameAt(at)}
	if text[at-1] != separator && !overlaps {
		s.latest.start += strays(stream, first, +1)
	}
}

// strays counts the bytes, up to three, that a gap cuts off from the edge of a
// match. They probably belong to a neighbouring word that agrees by chance.
func strays(stream *squeezer, edge, inwards int64) int64 {
	for n := int64(1); n <= 3; n++ {
		if stream.gapBefore(edge + n*inwards) {
			return n
		}
	}
	return 0
}

// unfinished reports whether the stream ends inside a part, or in gramSize or
// more bytes that could start one. It also counts those bytes.
func (s *partSearch) unfinished() (open int, ok bool) {
	if s.expected != 0 {
		return 0, s.index.text.Bytes()[s.expected] != separator
	}
	for n := gramSize; n <= len(s.recent) && s.index.has(s.recent[len(s.recent)-n:]); n++ {
		open = n
	}
	return open, open > 0
}
