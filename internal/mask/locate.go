package mask

import "slices"

// A Place is where a text holds the named secret.
type Place struct {
	Range
	Name string
}

// Locate returns the places of whole secrets in text, in any of their forms. The
// places ascend and do not overlap. Unlike a Writer it makes no copy of text, and
// so it neither finds parts nor sees through wrapped lines.
func (m *Matcher) Locate(text []byte) []Place {
	var spans []span
	exact := newFormSearch(&m.exact)
	exact.state = exact.root
	exact.read(text, func(match *state, end int) {
		spans = append(spans, span{int64(end) - int64(match.depth), int64(end), match.forms[0].name, match, true})
	})
	slices.SortFunc(spans, compareSpans)
	var places []Place
	covered := 0
	for _, s := range spans {
		if end := int(s.end); end > covered {
			places = append(places, Place{Range{max(covered, int(s.start)), end}, s.name})
			covered = end
		}
	}
	return places
}
