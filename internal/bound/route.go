package bound

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// A Route is what a command needs to reach a broker. It has no value and no key.
type Route struct {
	// Address is the broker's port, in the namespace that Network names.
	Address, Network string
	// Password admits a client, who then has to trust Certificate for Hosts.
	Password    string
	Certificate []byte
	Hosts       pack.Hosts
	// The certificate files that lie ready have the roots that these variables
	// name, as they are in the namespace that Mounts names.
	Roots  proc.Environment
	Mounts string
}

// passwordName is what the password is masked as.
const passwordName = "broker-password"

// Items returns a route as part of a listing. A nil one has none.
func (r *Route) Items() []secret.Item {
	if r == nil {
		return nil
	}
	text, _ := json.Marshal(r) // text and numbers cannot fail
	return []secret.Item{{Kind: secret.Route, Value: text}, {Kind: secret.Token, Name: passwordName, Value: []byte(r.Password)}}
}

// RouteIn returns the route of a listing, or nil if nothing is bound.
func RouteIn(items []secret.Item) (*Route, error) {
	i := slices.IndexFunc(items, func(item secret.Item) bool { return item.Kind == secret.Route })
	if i < 0 {
		return nil, nil
	}
	route := new(Route)
	if err := json.Unmarshal(items[i].Value, route); err != nil {
		return nil, fmt.Errorf("cannot read the way to the broker: %w", err)
	}
	return route, nil
}

// fingerprint names a CA by its certificate.
func fingerprint(certificate []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(certificate)) }
