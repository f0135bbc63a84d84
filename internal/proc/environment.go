package proc

import (
	"os"
	"slices"
	"strings"
)

// An Environment is the variables of a process, each as NAME=value.
type Environment []string

// Get returns the value of a variable, or "".
func (e Environment) Get(name string) string {
	for _, variable := range slices.Backward(e) {
		if len(variable) > len(name) && variable[len(name)] == '=' && strings.HasPrefix(variable, name) {
			return variable[len(name)+1:]
		}
	}
	return ""
}

// Without returns a copy of e that lacks the named variables.
func (e Environment) Without(names ...string) Environment {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

// With returns a copy of e in which a variable has that value.
func (e Environment) With(name, value string) Environment {
	return append(e.Without(name), name+"="+value)
}

// CleanEnvironment returns the variables that a long-lived envofs process
// needs. The rest may hold the key or, under `envofs run`, the secrets themselves.
func CleanEnvironment() Environment {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch strings.ToUpper(name) {
		case "HOME", "PATH", "TZ", "NO_COLOR", "TERM", "NOTIFY_SOCKET",
			"XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
			"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"GOMAXPROCS", "GORACE", "GOCOVERDIR", "ENVOFS_ALLOW_HTTP":
			return false
		}
		return true
	})
}
