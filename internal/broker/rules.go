package broker

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/envofs/envofs/pack"
)

// rules are a Config made ready for use. They never change, so a request keeps
// the ones that it started with.
type rules struct {
	bindings []binding
	hosts    pack.Hosts // of all bindings
	issuers  []*issuer
	upstream *upstream

	// hidden has the first binding of each value.
	hidden   []Binding
	scrubber *scrubber

	basicMu sync.Mutex
	basic   map[string]*scrubber // by the Basic credentials that a client sent
}

// next returns the rules for config. They take over what has not changed.
func (r *rules) next(config Config) (*rules, error) {
	next := &rules{upstream: r.upstream, basic: map[string]*scrubber{}}
	if !slices.Equal(config.Env, r.upstream.env) {
		next.upstream = newUpstream(config.Env)
	}
	for _, b := range config.Bindings {
		if b.StandIn == "" {
			return nil, fmt.Errorf("%s has no stand-in", b.Name)
		}
		// A value from a file has a line end, which no header can carry.
		b.Value = strings.TrimRight(b.Value, "\r\n")
		next.bindings = append(next.bindings, newBinding(b))
		next.hosts = next.hosts.With(b.Hosts...)
		next.hide(b)
	}
	next.scrubber = newScrubber(next.hidden)

	for _, authority := range config.Authorities {
		known := r.issuerFor(authority.Password)
		if known == nil {
			var err error
			if known, err = newIssuer(authority); err != nil {
				return nil, err
			}
		}
		next.issuers = append(next.issuers, known)
	}
	return next, nil
}

func (r *rules) hide(b Binding) {
	if !slices.ContainsFunc(r.hidden, func(other Binding) bool { return other.Value == b.Value }) {
		r.hidden = append(r.hidden, b)
	}
}

// issuerFor returns the authority that a client with this password trusts, or nil.
func (r *rules) issuerFor(password string) *issuer {
	for _, candidate := range r.issuers {
		if samePassword(password, candidate.password) {
			return candidate
		}
	}
	return nil
}
