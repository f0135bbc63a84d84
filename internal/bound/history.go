package bound

import (
	"slices"

	"github.com/envofs/envofs/internal/secret"
)

// mostFormerValues bounds what a long life of rotations adds to the search of every response.
const mostFormerValues = 8

// A history is what rotations have left behind of the variables that are bound now.
type history struct {
	// standIns were replaced when a value's prefix changed. A running process may still have one.
	standIns map[string][]string
	// values may still be known to a host, and echoed. The latest is first.
	values []secret.Binding
}

// after returns the history once next has taken the place of last.
func (h history) after(last, next secret.Handout) history {
	if last.Pack == nil || last.Pack.Manifest.Ref() != next.Pack.Manifest.Ref() {
		return history{} // what was started for one environment must not get another's values
	}
	after := history{standIns: map[string][]string{}}
	for _, was := range last.Bindings {
		if now, stays := bindingNamed(next, was.Name); stays {
			earlier := append([]string{was.StandIn}, h.standIns[was.Name]...)
			after.standIns[was.Name] = slices.DeleteFunc(earlier, func(standIn string) bool { return standIn == now.StandIn })
		}
	}
	for _, was := range slices.Concat(last.Bindings, h.values) {
		if now, stays := bindingNamed(next, was.Name); stays && now.Value.Sum() != was.Value.Sum() && len(after.values) < mostFormerValues {
			was.StandIn, was.Hosts = now.StandIn, nil
			after.values = append(after.values, was)
		}
	}
	return after
}

func bindingNamed(h secret.Handout, name string) (secret.Binding, bool) {
	if i := slices.IndexFunc(h.Bindings, func(b secret.Binding) bool { return b.Name == name }); i >= 0 {
		return h.Bindings[i], true
	}
	return secret.Binding{}, false
}

// with returns all that the broker is told: each present binding under each of its
// stand-ins, and then the former values, which have no host and so are only scrubbed.
func (h history) with(present []secret.Binding) (all []secret.Binding) {
	for _, b := range present {
		all = append(all, b)
		for _, b.StandIn = range h.standIns[b.Name] {
			all = append(all, b)
		}
	}
	return append(all, h.values...)
}
