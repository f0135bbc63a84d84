package mask

import "sort"

// A span is a range of bytes that holds the named secret.
type span struct {
	start, end int64
	name       string
}

// A search follows one stream. Its positions count the bytes that the
// unwrapper keeps, and its offsets count all bytes.
type search struct {
	filter      *filter
	root, state *state
	unwrapper   unwrapper
	position    int64
	gaps        []gap // those that a match could still span, after one that none can
}

// A gap is where the unwrapper dropped something.
type gap struct {
	position int64 // of the next byte that it kept
	dropped  int64 // since the start of the stream
}

func (m *Matcher) newSearch() search {
	s := search{filter: &m.filter, root: &state{forms: m.forms}}
	s.restart()
	return s
}

// restart prepares s for another stream.
func (s *search) restart() {
	*s = search{filter: s.filter, root: s.root, state: s.root, gaps: []gap{{}}}
}

// feed reads the next part of the stream. Wherever a form ends, it calls found
// with the longest such form and the position after it.
func (s *search) feed(text []byte, found func(match *state, end int64)) {
	for len(text) > 0 {
		kept, dropped := s.unwrapper.next(text)
		s.read(text[:kept], found)
		if last := &s.gaps[len(s.gaps)-1]; last.position == s.position {
			last.dropped += int64(dropped)
		} else if dropped > 0 {
			s.gaps = append(s.gaps, gap{s.position, last.dropped + int64(dropped)})
		}
		text = text[kept+dropped:]
	}
	s.gaps = s.gaps[s.gapBefore(s.position-int64(s.state.open)):]
}

func (s *search) read(text []byte, found func(match *state, end int64)) {
	at, candidate := s.state, -1
	for i := 0; i < len(text); {
		// Once the automaton has left the filter's candidate behind and has
		// little in hand, the filter is the quicker of the two.
		if start := i - at.depth; start > candidate && at.depth < MinLength && start <= len(text)-MinLength {
			candidate = s.filter.skip(text, start)
			at, i = s.root, candidate
		}
		at = at.step(text[i])
		if i++; at.match != nil {
			found(at.match, s.position+int64(i))
		}
	}
	s.state = at
	s.position += int64(len(text))
}

// settled returns the offset before which no further match can start.
func (s *search) settled() int64 { return s.offset(s.position - int64(s.state.open)) }

func (s *search) offset(position int64) int64 {
	return position + s.gaps[s.gapBefore(position)].dropped
}

func (s *search) gapBefore(position int64) int {
	return sort.Search(len(s.gaps), func(i int) bool { return s.gaps[i].position > position }) - 1
}
