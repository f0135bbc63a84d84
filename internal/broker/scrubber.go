package broker

import (
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret"
)

// A scrubber turns values back into their stand-ins.
type scrubber struct {
	matcher *mask.Matcher
	writers sync.Pool
	// folded has the values in lower case, since a header's name does not keep its own.
	folded []string
}

func newScrubber(bindings []Binding, more ...mask.Secret) *scrubber {
	s := new(scrubber)
	items := make([]secret.Item, len(bindings))
	for i, b := range bindings {
		items[i] = secret.Item{Kind: secret.Token, Name: b.StandIn, Value: []byte(b.Value)}
		if len(b.Value) >= mask.MinLength {
			s.folded = append(s.folded, strings.ToLower(b.Value))
		}
	}
	s.matcher = mask.New(append(secret.Secrets(items), more...))
	// A response may outlast its rules by hours. Each scrub keeps s alive.
	runtime.AddCleanup(s, (*mask.Matcher).Close, s.matcher)
	return s
}

// scrubberFor returns a scrubber that also undoes the Basic credentials of a request.
// The general one would hide the value in them, but leave base64 that does not decode.
func (r *rules) scrubberFor(s *substitution) *scrubber {
	if len(s.basic) == 0 {
		return r.scrubber
	}
	var key strings.Builder
	for _, token := range s.basic {
		key.WriteString(token.Name + "\n" + string(token.Value) + "\n")
	}
	known, ok := r.basic.get(key.String())
	if !ok {
		known = newScrubber(r.hidden, s.basic...)
		r.basic.put(key.String(), known)
	}
	return known
}

// A scrub is one goroutine's use of a scrubber, for one text or stream at a time.
type scrub struct {
	*mask.Writer
	scrubber *scrubber
	in, out  []byte
}

func (s *scrubber) start() *scrub {
	started, ok := s.writers.Get().(*scrub)
	if !ok {
		started = &scrub{Writer: s.matcher.NewReplacer(nil), scrubber: s}
	}
	return started
}

// end drops whatever is still held back.
func (s *scrub) end() {
	s.Reset(io.Discard)
	s.scrubber.writers.Put(s)
}

// bytes returns text scrubbed. The result lasts until the next call.
func (s *scrub) bytes(text []byte) []byte {
	s.out = s.Replace(s.out[:0], text)
	return s.out
}

func (s *scrub) text(text string) string {
	if len(text) < mask.MinLength {
		return text
	}
	s.in = append(s.in[:0], text...)
	if scrubbed := s.bytes(s.in); string(scrubbed) != text {
		return string(scrubbed)
	}
	return text
}

// header scrubs the values of a header in place, and drops a field that has a value in its name.
func (s *scrub) header(header http.Header) {
	for name, values := range header {
		inName := func(value string) bool {
			return len(name) >= len(value) && strings.Contains(strings.ToLower(name), value)
		}
		if slices.ContainsFunc(s.scrubber.folded, inName) {
			delete(header, name)
			continue
		}
		for i, value := range values {
			values[i] = s.text(value)
		}
	}
}
