package broker

import (
	"encoding/pem"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// bundleVariables each name a file that replaces some client's roots.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// overridingVariables do the same, and win over those. They matter only where the user has set them.
var overridingVariables = []string{"AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE", "NPM_CONFIG_CAFILE", "npm_config_cafile"}

const (
	// nodeVariable names a file that adds to Node's roots.
	nodeVariable = "NODE_EXTRA_CA_CERTS"
	// directoryVariable lists directories of roots, which clients go on reading.
	directoryVariable = "SSL_CERT_DIR"
	certificateBlock  = "CERTIFICATE"
)

// systemBundles are where systems keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine, NixOS
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
	"/etc/pki/tls/certs/ca-bundle.crt",                  // older Red Hat
	"/etc/ssl/ca-bundle.pem",                            // SUSE
	"/etc/ssl/cert.pem",                                 // macOS
}

// Inherited returns the variables of env that name the user's own proxy and roots.
// Their paths are made absolute, since the broker has another directory.
func Inherited(env proc.Environment) proc.Environment {
	var kept proc.Environment
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		if value := eitherCase(env, name); value != "" {
			kept = kept.With(name, value)
		}
	}
	for _, name := range slices.Concat(bundleVariables, overridingVariables, []string{nodeVariable, directoryVariable}) {
		paths := filepath.SplitList(env.Get(name))
		for i, path := range paths {
			if absolute, err := filepath.Abs(path); err == nil && path != "" {
				paths[i] = absolute
			}
		}
		if len(paths) > 0 {
			kept = kept.With(name, strings.Join(paths, string(filepath.ListSeparator)))
		}
	}
	return kept
}

// eitherCase prefers the name in lower case, as curl and Python do.
func eitherCase(env proc.Environment, name string) string {
	if value := env.Get(strings.ToLower(name)); value != "" {
		return value
	}
	return env.Get(name)
}

// WithProxy returns env with the variables that send clients to the broker at address.
func WithProxy(env proc.Environment, address, password string, hosts pack.Hosts) proc.Environment {
	proxy := url.URL{Scheme: "http", User: url.UserPassword("envofs", password), Host: address}
	env = withBothCases(env, "HTTPS_PROXY", proxy.String())
	env = withBothCases(env, "HTTP_PROXY", proxy.String())
	return WithoutBypass(env, hosts)
}

// WithoutBypass returns env changed so that clients take hosts to the proxy that it names.
func WithoutBypass(env proc.Environment, hosts pack.Hosts) proc.Environment {
	env = withBothCases(env, "NO_PROXY", directHosts(eitherCase(env, "NO_PROXY"), hosts))
	return env.With("NODE_USE_ENV_PROXY", "1")
}

func withBothCases(env proc.Environment, name, value string) proc.Environment {
	return env.With(name, value).With(strings.ToLower(name), value)
}

// directHosts returns a NO_PROXY with loopback and the user's entries, but none
// that would take a bound host past the broker. The broker still obeys those.
func directHosts(users string, bound pack.Hosts) string {
	var kept []string
	for _, entry := range strings.Fields("localhost 127.0.0.1 ::1 " + strings.ReplaceAll(users, ",", " ")) {
		hidesOne := slices.ContainsFunc(bound, func(host pack.Host) bool { return mayCover(entry, host) })
		if !hidesOne && !slices.Contains(kept, entry) {
			kept = append(kept, entry)
		}
	}
	return strings.Join(kept, ",")
}

// mayCover reports whether any client could take an entry of NO_PROXY to mean host.
func mayCover(entry string, host pack.Host) bool {
	if network, err := netip.ParsePrefix(entry); err == nil {
		address, err := netip.ParseAddr(host.Name)
		return err == nil && network.Contains(address)
	}
	if name, _, err := net.SplitHostPort(entry); err == nil {
		entry = name
	}
	entry = strings.ToLower(strings.Trim(entry, "*.[]"))
	// Some clients compare endings with no regard for dots.
	return strings.HasSuffix(host.Name, entry) || host.Wildcard && strings.HasSuffix(entry, "."+host.Name)
}

// WithTrust returns env with the variables that make clients trust the files
// that hold a Bundle and a NodeBundle.
func WithTrust(env proc.Environment, bundlePath, nodePath string) proc.Environment {
	for _, name := range bundleVariables {
		env = env.With(name, bundlePath)
	}
	for _, name := range overridingVariables {
		if env.Get(name) != "" {
			env = env.With(name, bundlePath)
		}
	}
	return env.With(nodeVariable, nodePath)
}

// Bundle returns the system's roots, those that env names, and ca. With ca
// alone, a client could reach no other host.
func Bundle(env proc.Environment, ca []byte) []byte {
	var system []byte
	for _, path := range systemBundles {
		if system, _ = os.ReadFile(path); len(system) > 0 {
			break
		}
	}
	return slices.Concat(system, []byte("\n"), usersRoots(env), ca)
}

// NodeBundle returns the roots that env adds to Node's own, and ca. A Bundle
// would do, but Node would parse all of it at each start.
func NodeBundle(env proc.Environment, ca []byte) []byte {
	return append(certificatesIn(env.Get(nodeVariable)), ca...)
}

// usersRoots returns the certificates of the files that env names.
func usersRoots(env proc.Environment) []byte {
	paths := []string{env.Get(nodeVariable)}
	for _, name := range slices.Concat(bundleVariables, overridingVariables) {
		paths = append(paths, env.Get(name))
	}
	return certificatesIn(paths...)
}

// certificatesIn returns each certificate of some PEM files once, and none of
// their keys. Like the clients, it passes over a file that it cannot read.
func certificatesIn(paths ...string) []byte {
	var all []byte
	seen := map[string]bool{}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		text, _ := os.ReadFile(path)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, certificateBlock) && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				all = append(all, pem.EncodeToMemory(block)...)
			}
		}
	}
	return all
}
