package doctor

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// BoundFacts are what a server knows of its bound secrets and their broker.
type BoundFacts struct {
	Handout secret.Handout
	bound.State
}

func (f Facts) checkBound(r *Report) {
	h := f.Bound.Handout
	if len(h.Bindings) == 0 {
		return
	}
	var bindings, tooShort []string
	for _, b := range h.Bindings {
		bindings = append(bindings, fmt.Sprintf("%s (%v)", b.Name, b.Hosts))
		if b.Value.Len() < mask.MinLength {
			tooShort = append(tooShort, b.Name)
		}
	}
	r.add(OK, "bound", "commands get a stand-in for %s", message.Some(bindings))
	isBound := h.Env.Names(pack.Var.Bound)
	if holders := slices.DeleteFunc(h.WithStandIns(), func(name string) bool { return slices.Contains(isBound, name) }); len(holders) > 0 {
		r.add(OK, "bound", "these hold a bound value, and have its stand-in there: %s", message.Some(holders))
	}
	r.addList(Warn, "bound-short", tooShort, "bound, but too short to recognise in a response or in another variable",
		fmt.Sprintf("use a value of %d bytes or more", mask.MinLength))
	if h.Err != nil {
		r.AddError(Fail, "bound", h.Err)
	}
	f.checkBroker(r)
}

func (f Facts) checkBroker(r *Report) {
	switch state := f.Bound.State; {
	case state.Down != nil:
		r.AddError(Fail, "broker", state.Down)
	case state.Death != nil:
		r.add(Warn, "broker", "the broker died %s, which cut its connections: %v", f.when(state.DiedAt), state.Death).
			fix("repeat what failed; each new request has a broker again")
	}
	if err := f.Bound.SocketErr; err != nil {
		r.add(Warn, "broker-socket", "containers cannot reach the broker, since its socket could not be made: %v", err).
			fix("mount again, outside any sandbox")
	}
}
