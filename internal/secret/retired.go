package secret

import (
	"slices"
	"sync"

	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/pack"
)

// mostRetired bounds what a long life of rotations adds to a listing.
const mostRetired = 100

// Retired remembers the secrets that newer versions of a pack have changed or
// dropped. They may still work, and lie in a log that an agent then prints.
// The zero value has seen no version.
type Retired struct {
	mu      sync.Mutex
	ref     pack.Ref
	current []pack.Var
	old     []login.Token
}

// After notes that h is of the version in use, and returns the values to go on
// masking. They go into listings, so none is of a variable that is now bound.
func (r *Retired) After(h Handout) []login.Token {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ref := h.Pack.Manifest.Ref(); ref != r.ref { // whoever may read this environment has no right to the last
		r.ref, r.current, r.old = ref, nil, nil
	}
	inUse := make(map[uint64]bool, len(h.Env.Vars))
	for _, v := range h.Env.Vars {
		inUse[v.Value.Sum()] = true
	}
	for _, v := range r.current {
		if !inUse[v.Value.Sum()] && !IsPlain(v) {
			r.old = append(r.old, login.Token{Provider: v.Name, Value: v.Value})
		}
	}
	veil, withStandIns := h.NewVeil(), h.WithStandIns()
	defer veil.Close()
	r.old = slices.DeleteFunc(r.old, func(old login.Token) bool {
		return inUse[old.Value.Sum()] || slices.Contains(withStandIns, old.Provider) || veil.Finds(old.Value)
	})
	r.old = slices.Delete(r.old, 0, max(0, len(r.old)-mostRetired))
	r.current = h.Env.Vars
	return slices.Clone(r.old)
}
