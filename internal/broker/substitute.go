package broker

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/pack"
)

// A binding is a Binding with its spellings in a query.
type binding struct {
	Binding
	standInsInQuery []string
	valueInQuery    string
}

func newBinding(b Binding) binding {
	escaped := url.QueryEscape(b.StandIn)
	return binding{b, slices.Compact([]string{b.StandIn, escaped, withoutPlus(escaped)}), withoutPlus(url.QueryEscape(b.Value))}
}

// withoutPlus writes spaces in the way that every server reads.
func withoutPlus(escaped string) string { return strings.ReplaceAll(escaped, "+", "%20") }

// A substitution puts values into one request.
type substitution struct {
	bindings []*binding
	used     []string // names
	// basic has each token of Basic credentials that was made, under the name of the one that came.
	basic []mask.Secret
}

// substitution returns one for the bindings that have a host of which accept approves.
func (r *rules) substitution(accept func(pack.Host) bool) *substitution {
	s := new(substitution)
	for i := range r.bindings {
		if slices.ContainsFunc(r.bindings[i].Hosts, accept) {
			s.bindings = append(s.bindings, &r.bindings[i])
		}
	}
	return s
}

// meantFor returns the names whose stand-ins are in a request, and are bound to that host on any port.
func (r *rules) meantFor(request *http.Request, hostName string) []string {
	s := r.substitution(func(bound pack.Host) bool { return bound.Matches(hostName, bound.Port) })
	s.inHeader(request.Header.Clone())
	s.inQuery(request.URL.RawQuery)
	return s.used
}

func (s *substitution) inHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = s.inHeaderValue(value)
		}
	}
}

func (s *substitution) inHeaderValue(value string) string {
	credentials, isBasic := decodeBasic(value)
	replaced := s.inText(credentials)
	if !isBasic || replaced == credentials {
		return s.inText(value)
	}
	scheme, came, _ := strings.Cut(value, " ")
	made := base64.StdEncoding.EncodeToString([]byte(replaced))
	s.basic = append(s.basic, mask.Secret{Name: came, Value: []byte(made)})
	return scheme + " " + made
}

func (s *substitution) inText(text string) string {
	for _, b := range s.bindings {
		text = s.replace(text, b.Name, b.StandIn, b.Value)
	}
	return text
}

// inQuery leaves the rest of a query byte for byte as it was.
func (s *substitution) inQuery(query string) string {
	for _, b := range s.bindings {
		for _, standIn := range b.standInsInQuery {
			query = s.replace(query, b.Name, standIn, b.valueInQuery)
		}
	}
	return query
}

func (s *substitution) replace(text, name, standIn, value string) string {
	if !strings.Contains(text, standIn) {
		return text
	}
	if !slices.Contains(s.used, name) {
		s.used = append(s.used, name)
	}
	return strings.ReplaceAll(text, standIn, value)
}
