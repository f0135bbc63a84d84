package mask

import (
	"bytes"
	"io"
	"slices"
)

// A Finding is a place where a secret, or a part of one, starts.
type Finding struct {
	Name   string
	Line   int   // from 1
	Offset int64 // in bytes, from 0
}

// A Finder searches one stream after another. It is not for concurrent use.
type Finder struct {
	search search
	buffer []byte
}

// NewFinder returns a Finder for the secrets of m.
func (m *Matcher) NewFinder() *Finder {
	return &Finder{search: m.newSearch(), buffer: make([]byte, 128<<10)}
}

// Find reads r to its end, and calls found once for each secret on each line.
func (f *Finder) Find(r io.Reader, found func(Finding)) error {
	f.search.restart()
	t := tally{found: found, formSeenOn: map[*state]int{}, last: map[string]sighting{}}
	for {
		n, err := r.Read(f.buffer)
		t.lines.add(f.buffer[:n])
		f.search.feed(f.buffer[:n], t.add)
		if err != nil {
			t.report(t.lines.size)
			if err == io.EOF {
				return nil
			}
			return err
		}
		t.report(f.search.earliest())
	}
}

// A tally turns the spans of one stream into findings. The searches give many
// spans for one secret, and give them as they end.
type tally struct {
	found      func(Finding)
	lines      lineIndex
	waiting    []span
	reported   int64 // the offset before which nothing waits
	covered    int64 // the furthest end of a span before that
	formSeenOn map[*state]int
	last       map[string]sighting // by name
}

// A sighting is the line on which a secret was last seen, and the offset at which it ended.
type sighting struct {
	line int
	end  int64
}

func (t *tally) add(s span) {
	if s.match == nil {
		t.waiting = append(t.waiting, s)
		return
	}
	// Shorter forms may end here too. Where one has been seen on this line, so
	// have those below it.
	line := t.lines.at(s.end - 1)
	for match := s.match; match != nil && t.formSeenOn[match] != line; match = match.suffix.match {
		t.formSeenOn[match] = line
		start := s.end - int64(match.depth)
		if match == s.match {
			start = s.start
		}
		for _, form := range match.whole() {
			t.waiting = append(t.waiting, span{start: start, end: s.end, name: form.name, match: match})
		}
	}
}

// report gives out the spans that start before limit, in order.
func (t *tally) report(limit int64) {
	if limit <= t.reported {
		return
	}
	t.reported = limit
	slices.SortStableFunc(t.waiting, compareSpans)
	done := 0
	for ; done < len(t.waiting) && t.waiting[done].start < limit; done++ {
		s := t.waiting[done]
		if s.match == nil && s.end <= t.covered {
			continue // a part of what has been reported
		}
		line, last := t.lines.at(s.start), t.last[s.name]
		if line != last.line && s.start >= last.end {
			t.found(Finding{s.name, line, s.start})
		}
		t.last[s.name] = sighting{line, max(s.end, last.end)}
		t.covered = max(t.covered, s.end)
	}
	t.waiting = slices.Delete(t.waiting, 0, done)
	t.lines.forget(limit)
}

// A lineIndex gives the line numbers of the recent part of a stream.
type lineIndex struct {
	size      int64
	forgotten int     // line ends before the first in ends
	ends      []int64 // offsets of line ends
}

func (x *lineIndex) add(text []byte) {
	for {
		i := bytes.IndexByte(text, '\n')
		if i < 0 {
			x.size += int64(len(text))
			return
		}
		x.ends = append(x.ends, x.size+int64(i))
		x.size, text = x.size+int64(i+1), text[i+1:]
	}
}

func (x *lineIndex) at(offset int64) int {
	before, _ := slices.BinarySearch(x.ends, offset)
	return x.forgotten + before + 1
}

// forget drops what is known of the stream before offset.
func (x *lineIndex) forget(offset int64) {
	if before, _ := slices.BinarySearch(x.ends, offset); before > 0 {
		x.forgotten, x.ends = x.forgotten+before, slices.Delete(x.ends, 0, before)
	}
}
