package run

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/server"
)

// ownContent is what a mount's server does for its view, for a run that has no
// mount: it gives its own broker the bound values, and lists the rest.
func (s *supply) ownContent(handout secret.Handout, tokens []login.Token) agent.Content {
	if s.broker == nil {
		dir, _ := syscall.Getwd()
		s.broker = &bound.Keeper{Dir: dir}
	}
	s.broker.Update(handout)
	s.broker.Start("")
	return agent.Content{Listing: handout.Listing(tokens, s.broker.Route().Items()...), Edition: handout.Edition(tokens), Public: s.broker.Certificates()}
}

// servesBroker reports whether the command's way to the broker ends with this process.
func (s *supply) servesBroker() bool {
	return s.lead != nil && (s.broker != nil || s.lead.NeedsParent())
}

// leadToBroker returns env with the way to the broker, if the command or an
// agent's commands have use for one. A command that cannot be led there still
// runs, since it may not need the network, and a stand-in gives nothing away.
func (j Job) leadToBroker(env proc.Environment, from *supply, items []secret.Item) proc.Environment {
	route, err := bound.RouteIn(items)
	if route != nil && j.usesStandIn(env, items) {
		from.lead = &bound.Lead{Route: *route, Home: cmp.Or(from.view, from.locker), Dial: server.Dial, ByAgent: j.hooked}
		env, err = from.lead.Apply(env, os.Environ())
	}
	if from.broker != nil && err == nil {
		err = from.broker.State().Down
	}
	if err != nil && !j.hooked { // each command of an agent without a network would say it
		j.Report.Error(fmt.Errorf("bound secrets will not work in this command: %w", err))
	}
	return env
}

// usesStandIn reports whether --only has left any. An agent's own process is led
// to the broker even if only its commands have one, since the proxy of its
// sandbox passes requests on to the agent's own.
func (j Job) usesStandIn(env proc.Environment, items []secret.Item) bool {
	return slices.ContainsFunc(env, secret.HoldsStandIn) || slices.ContainsFunc(items, func(item secret.Item) bool {
		return item.Kind == secret.Secret && (j.Only == nil || slices.Contains(j.Only, item.Name)) && item.HoldsStandIn()
	})
}
