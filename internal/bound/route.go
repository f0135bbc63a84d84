package bound

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/broker"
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
	// Proxies stands for the user's own proxy, as the broker has it.
	Proxies string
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

func fingerprint(text []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(text)) }

// proxiesOf tells one choice of proxies from another. It leaves out their passwords,
// since a route is shown to containers.
func proxiesOf(env proc.Environment) string {
	var text []byte
	for _, variable := range broker.Inherited(env) {
		if name, value, _ := strings.Cut(variable, "="); namesProxy(name) {
			text = fmt.Appendln(text, name, value[strings.LastIndexByte(value, '@')+1:])
		}
	}
	return fingerprint(text)
}

// namesProxy tells the two kinds of variable that broker.Inherited returns apart.
func namesProxy(name string) bool { return strings.HasSuffix(name, "_PROXY") }
