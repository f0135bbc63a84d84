package mask

import (
	"cmp"
	"slices"
)

// A span is a range of bytes that holds the named secret, or a part of it.
type span struct {
	start, end int64
	name       string
	// match is set for a whole form. exact is set if the exact search found it.
	match *state
	exact bool
}

// compareSpans puts a span before those that it covers.
func compareSpans(a, b span) int {
	return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(a.doubt(), b.doubt()))
}

// doubt ranks the spans of one range by how sure their name is.
func (s span) doubt() int {
	switch {
	case s.match == nil:
		return 2
	case s.match.forms[0].inner:
		return 1
	}
	return 0
}

// longestGap is the most white space that a match is sure to be found across.
// Endless white space must not keep what came before it in memory.
const longestGap = 4 << 10

// A search follows one stream with all three searches.
type search struct {
	matcher      *Matcher
	exact, loose formSearch
	parts        partSearch
	stream       squeezer
	spans        []span
}

func (m *Matcher) newSearch() search {
	s := search{matcher: m, exact: newFormSearch(&m.exact), loose: newFormSearch(&m.loose), parts: partSearch{index: &m.parts}}
	s.restart()
	return s
}

// restart prepares s for another stream.
func (s *search) restart() {
	s.exact.state = s.exact.root
	s.stream = squeezer{under: always, blocks: s.stream.blocks[:0]}
	s.breakOff()
}

// breakOff keeps a match in the squeezed stream from reaching back before now.
func (s *search) breakOff() {
	s.loose.state = s.loose.root
	s.parts = partSearch{index: s.parts.index, recent: s.parts.recent[:0], base: s.stream.position}
}

// feed reads the next part of the stream, and calls found with the offsets of
// each match that ends in it.
func (s *search) feed(text []byte, found func(span)) {
	const cached = 16 << 10 // each search then finds the text in the processor's first cache
	for slice := range slices.Chunk(text, cached) {
		s.spans = s.spans[:0]
		s.sift(slice)
		slices.SortFunc(s.spans, compareSpans)
		for _, match := range s.spans {
			found(match)
		}
	}
}

// sift reads text, but for the stretches that a sieve finds clear.
func (s *search) sift(text []byte) {
	sieve := s.matcher.sieveFor(text, s.stream.under)
	for sieve != nil {
		start, end := sieve.clearStretch(text)
		if start == end {
			break
		}
		s.read(text[:start])
		s.stream.size += int64(end - start)
		s.exact.state, s.stream.under = s.exact.root, always
		s.breakOff()
		text = text[end:]
	}
	s.read(text)
}

func (s *search) read(text []byte) {
	offset, position := s.stream.size, s.stream.position
	s.exact.read(text, func(match *state, end int) {
		stop := offset + int64(end)
		s.spans = append(s.spans, span{stop - int64(match.depth-match.forms[0].label), stop, match.forms[0].name, match, true})
	})

	old := len(s.parts.recent)
	s.parts.recent = s.stream.squeeze(s.parts.recent, text)
	if s.stream.position > position {
		s.loose.read(s.parts.recent[old:], func(match *state, end int) {
			stop := position + int64(end)
			s.addSqueezed(span{stop - int64(match.depth), stop, match.forms[0].name, match, false})
		})
		s.parts.read(&s.stream, s.addSqueezed)
	}

	if len(s.parts.recent) > 0 && s.stream.size-s.stream.offset(s.stream.position-1) > longestGap {
		s.breakOff()
	}
	s.parts.latest.start = max(s.parts.latest.start, s.parts.base) // the rest has been reported
	s.stream.forget(s.earliestPosition())
}

// addSqueezed records a span that is given in positions.
func (s *search) addSqueezed(match span) {
	match.start, match.end = s.stream.offset(match.start), s.stream.offset(match.end-1)+1
	s.spans = append(s.spans, match)
}

func (s *search) earliestPosition() int64 {
	return min(s.parts.base, s.stream.position-int64(s.loose.state.open))
}

// exactStart returns the offset from which the stream is the start of a form.
func (s *search) exactStart() int64 { return s.stream.size - int64(s.exact.state.open) }

// earliest returns the offset before which no further match can start.
func (s *search) earliest() int64 {
	return min(s.exactStart(), s.stream.offset(s.earliestPosition()))
}
