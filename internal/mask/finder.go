package mask

import (
	"bytes"
	"io"
	"slices"
)

// A Finding is a place where a secret starts.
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
	var lines lineIndex
	stateSeenOn, nameSeenOn := map[*state]int{}, map[string]int{}
	report := func(match *state, end int64) {
		// Shorter forms may end here too. Where one has been reported, so have
		// those below it.
		for endLine := lines.at(f.search.offset(end - 1)); match != nil && stateSeenOn[match] != endLine; match = match.suffix.match {
			stateSeenOn[match] = endLine
			offset := f.search.offset(end - int64(match.depth))
			line := lines.at(offset)
			for _, form := range match.forms {
				if len(form.text) > match.depth {
					break
				} else if nameSeenOn[form.name] != line {
					nameSeenOn[form.name] = line
					found(Finding{form.name, line, offset})
				}
			}
		}
	}
	for {
		n, err := r.Read(f.buffer)
		lines.add(f.buffer[:n])
		f.search.feed(f.buffer[:n], report)
		lines.forget(f.search.settled())
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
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
