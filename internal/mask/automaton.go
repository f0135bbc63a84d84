package mask

import "sort"

// A state of the automaton stands for a string that starts one or more forms.
// States are made when a stream first reaches them, so that the cost of a large
// Matcher falls only on the text that resembles it.
type state struct {
	forms    []form // those that the string starts
	depth    int    // its length
	last     byte   // its last byte
	children []*state

	suffix *state // its longest proper suffix that is a state; nil at the root
	match  *state // its longest suffix that is a whole form, if any
	open   int    // the length of its longest suffix that a form continues
}

// step returns the state after c.
func (s *state) step(c byte) *state {
	for {
		if child := s.child(c); child != nil {
			return child
		} else if s.suffix == nil {
			return s
		}
		s = s.suffix
	}
}

func (s *state) child(c byte) *state {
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
