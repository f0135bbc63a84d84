package mask

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
)

// A form is one spelling of a secret.
type form struct {
	text []byte
	*origin
}

// An origin is what some forms are spellings of.
type origin struct {
	name string
	// inner is set for something within the named value. Where two forms are the
	// same, a whole value gives its name to the text.
	inner bool
	lead  int // as in Layout
	label int // counts the bytes at the start that only introduce the value, and are not masked
}

// A formSet is searched for with an Aho-Corasick automaton, after a filter on
// the first bytes of each form has skipped most of the stream.
type formSet struct {
	forms  []form // sorted by text
	filter *filter
	// The filter is asked about every stride-th place, and so holds that many
	// grams of each form. Short forms have few.
	stride int
}

func newFormSet(forms []form) formSet {
	slices.SortFunc(forms, compareForms)
	shortest := 2 * gramSize // a longer stride would gain little
	for _, form := range forms {
		shortest = min(shortest, len(form.text))
	}
	// Shorter grams are less telling, but one short password must not have the filter asked about every byte.
	counted := gramSize
	if shortest < gramSize+4 {
		counted -= 2
	}
	stride := shortest - counted + 1
	set := formSet{forms: forms, filter: newFilter(len(forms)*stride, counted), stride: stride}
	for _, form := range forms {
		for i := range set.stride {
			set.filter.add(form.text[i:])
		}
	}
	return set
}

func compareForms(a, b form) int {
	if order := bytes.Compare(a.text, b.text); order != 0 {
		return order
	}
	switch {
	case a.inner == b.inner:
		return cmp.Compare(a.name, b.name)
	case a.inner:
		return 1
	}
	return -1
}

// A formSearch follows one stream through a formSet.
type formSearch struct {
	set         *formSet
	root, state *state
}

func newFormSearch(set *formSet) formSearch {
	root := &state{forms: set.forms}
	return formSearch{set: set, root: root, state: root}
}

// read takes the next part of the stream. Wherever a form ends, it calls found
// with the longest such form and the index in text after it.
func (s *formSearch) read(text []byte, found func(match *state, end int)) {
	stride := s.set.stride
	at, candidate := s.state, -1
	for i := 0; i < len(text); {
		// Once the automaton has left the filter's candidate behind and has
		// little in hand, the filter is the quicker of the two.
		start := i - at.depth
		if start > candidate && at.depth < MinLength && start+stride-1 <= len(text)-gramSize {
			candidate = s.set.filter.next(text, start+stride-1, stride)
			at, i = s.root, candidate-stride+1
		}
		at = at.step(text[i])
		i++
		if at.match != nil {
			found(at.match, i)
		}
	}
	s.state = at
}

// A state of the automaton stands for a string that starts one or more forms.
// States are made when a stream first reaches them, so that the cost of a large
// Matcher falls only on the text that resembles it.
type state struct {
	forms    []form // those that the string starts
	depth    int    // its length
	last     byte   // its last byte
	children []*state
	barren   [4]uint64 // a bit for each byte that is known to lead to no child

	suffix *state // its longest proper suffix that is a state; nil at the root
	match  *state // its longest suffix that is a whole form, if any
	open   int    // the length of its longest suffix that a form continues
}

// step returns the state after c.
func (s *state) step(c byte) *state {
	for {
		if child := s.child(c); child != nil {
			return child
		}
		if s.suffix == nil {
			return s
		}
		s = s.suffix
	}
}

func (s *state) child(c byte) *state {
	if s.barren[c/64]>>(c%64)&1 != 0 {
		return nil
	}
	for _, child := range s.children {
		if child.last == c {
			return child
		}
	}
	from := func(c int) int {
		return sort.Search(len(s.forms), func(i int) bool {
			text := s.forms[i].text
			return len(text) > s.depth && int(text[s.depth]) >= c
		})
	}
	first := from(int(c))
	if first == len(s.forms) || s.forms[first].text[s.depth] != c {
		s.barren[c/64] |= 1 << (c % 64)
		return nil
	}
	child := &state{forms: s.forms[first:from(int(c)+1)], depth: s.depth + 1, last: c, suffix: s}
	if s.suffix != nil {
		child.suffix = s.suffix.step(c)
	}
	child.match, child.open = child.suffix.match, child.suffix.open
	if len(child.forms[0].text) == child.depth {
		child.match = child
	}
	if len(child.forms[len(child.forms)-1].text) > child.depth {
		child.open = child.depth
	}
	s.children = append(s.children, child)
	return child
}

// whole returns the forms that are exactly the state's string.
func (s *state) whole() []form {
	n := 0
	for n < len(s.forms) && len(s.forms[n].text) == s.depth {
		n++
	}
	return s.forms[:n]
}

// lead returns how many of the open bytes are of a kind that ordinary text has too.
func (s *state) lead() int {
	for s.depth > s.open {
		s = s.suffix
	}
	if s.depth == 0 {
		return 0
	}
	return min(s.forms[len(s.forms)-1].lead, s.depth)
}
