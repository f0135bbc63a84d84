package broker

import (
	"cmp"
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
	var sought []mask.Secret
	for _, b := range bindings {
		// A host may echo a key in another case, and in hex that is the same key.
		for _, spelling := range slices.Compact([]string{strings.ToUpper(b.Value), b.Value, strings.ToLower(b.Value)}) {
			sought = append(sought, soughtAs(b.StandIn, spelling))
		}
		if len(b.Value) >= mask.MinLength {
			s.folded = append(s.folded, strings.ToLower(b.Value))
		}
	}
	s.matcher = mask.New(append(sought, more...))
	s.matcher.Hasten()
	// A response may outlast its rules by hours. Each scrub keeps s alive.
	runtime.AddCleanup(s, (*mask.Matcher).Close, s.matcher)
	return s
}

// soughtAs has a value sought whole, and by those parts alone that look random.
// Masking also hides the words in a credential, such as the address in
// "me@example.com:token". That would corrupt data that programs read and write back.
func soughtAs(standIn, value string) mask.Secret {
	sought := secret.Secrets([]secret.Item{{Kind: secret.Secret, Value: []byte(value)}})[0]
	sought.Name = standIn
	return sought
}

// scrubberFor returns a scrubber that also undoes the Basic credentials of a request.
// The general one hides the value in them as well, but leaves base64 that does not decode.
func (r *rules) scrubberFor(s *substitution) *scrubber {
	if len(s.basic) == 0 {
		return r.scrubber
	}
	var key strings.Builder
	for _, token := range s.basic {
		key.WriteString(token.Name + "\n" + string(token.Value) + "\n")
	}
	r.basicMu.Lock()
	defer r.basicMu.Unlock()
	const mostCredentials = 8 // a client can make up any number
	if r.basic[key.String()] == nil && len(r.basic) < mostCredentials {
		r.basic[key.String()] = newScrubber(r.hidden, s.basic...)
	}
	return cmp.Or(r.basic[key.String()], r.scrubber)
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
