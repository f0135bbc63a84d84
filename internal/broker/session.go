package broker

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/envofs/envofs/pack"
)

// A session is a client's connection to a bound host, below its TLS.
type session struct {
	*batchingConn
	// host is that of the CONNECT. Nothing inside the connection can change it.
	host      pack.Host
	authority string // host, as a URL has it
	reach     Reach
}

func newSession(client net.Conn, host pack.Host, reach Reach) *session {
	return &session{batchingConn: newBatchingConn(client), host: host, authority: host.String(), reach: reach}
}

type sessionKey struct{}

func withSession(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, sessionKey{}, conn.(*tls.Conn).NetConn())
}

func sessionOf(r *http.Request) *session { return r.Context().Value(sessionKey{}).(*session) }

// isNamedBy reports whether a Host header means the session's host. A CDN would
// otherwise pass the request, and the value, to another of its customers.
func (s *session) isNamedBy(header string) bool {
	if header == s.authority || header == "" {
		return true
	}
	named, err := pack.ParseHost(header)
	return err == nil && !named.Wildcard && named.Name == s.host.Name && (named.Port == s.host.Port || named.Port == pack.DefaultPort)
}
