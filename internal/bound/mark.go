package bound

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/proc"
)

const markVariable = "ENVOFS_BROKER"

// A mark tells an envofs inside a command how that command was led to a broker.
// The zero value is for a command that was not.
type mark struct {
	// Broker is the broker's own address, and CA the fingerprint of what the command trusts.
	Broker, CA string
	// Proxy is the address that the command was given, which works in Network.
	Proxy, Network string
	// Own are the user's proxy and certificate variables, which ours have replaced.
	Own proc.Environment `json:",omitempty"`
}

func markIn(env proc.Environment) (m mark) {
	if json.Unmarshal([]byte(env.Get(markVariable)), &m) != nil {
		return mark{}
	}
	return m
}

func (m mark) addTo(env proc.Environment) proc.Environment {
	text, _ := json.Marshal(m) // strings cannot fail
	return env.With(markVariable, string(text))
}

// isProxyOf reports whether env still names the proxy that the command was given.
func (m mark) isProxyOf(env proc.Environment) bool {
	return m.Proxy != "" && strings.HasSuffix(env.Get("HTTPS_PROXY"), "@"+m.Proxy)
}

// isSetting reports whether a variable, by its name or as NAME=value, names a proxy or the roots to trust.
func isSetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return len(broker.Inherited(proc.Environment{name + "=x"})) > 0
}

// withSettings returns env with the settings among from, and no others.
func withSettings(env, from proc.Environment) proc.Environment {
	settings := slices.DeleteFunc(slices.Clone(from), func(variable string) bool { return !isSetting(variable) })
	return append(slices.DeleteFunc(slices.Clone(env), isSetting), settings...)
}

// usersOwn returns inherited as it would be if no command had been led to a broker.
func usersOwn(inherited proc.Environment) proc.Environment {
	if m := markIn(inherited); m.isProxyOf(inherited) {
		return withSettings(inherited, m.Own)
	}
	return inherited
}

// ServerEnvironment is proc.CleanEnvironment for a mount's server, whose broker
// needs the user's own proxy and roots. A mount may outlive the run that it was
// started in, so it does not go through that run's broker.
func ServerEnvironment() proc.Environment { return cleanWithSettings(usersOwn(os.Environ())) }

func cleanWithSettings(from proc.Environment) proc.Environment {
	return withSettings(proc.CleanEnvironment(), broker.Inherited(from))
}
