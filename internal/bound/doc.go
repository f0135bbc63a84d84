// Package bound runs the broker for a mount or a run, and leads commands to it.
// Package broker is the proxy itself, and secret.HandOut makes the stand-ins.
//
// A [Keeper] lives in a mount's server, or in an `envofs run` that has no mount.
// It holds the listening sockets and the CA, and no value in plaintext. When the
// first client connects, it starts the broker in a process of its own, since
// net/http leaves values all over its heap:
//
//	command ── loopback port ──────────────────────▶ broker ── TLS ──▶ host
//	command ── forwarder ── socket in the view ────▶  ▲  │
//	           (in `enter`)                    values │  │ uses
//	                                                  │  ▼
//	                                                 keeper
//
// The broker ends when its pipe from the keeper closes, however that came about.
// If the broker dies, the next client starts another, with the same port and CA.
//
// A [Route] travels in the listing. A [Lead] gives a command the variables
// that take it to the broker from wherever it is.
package bound
