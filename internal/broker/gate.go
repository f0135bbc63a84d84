package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/envofs/envofs/pack"
)

// A gate routes the clients of one of a Broker's listeners.
type gate struct {
	broker    *Broker
	reach     Reach
	life      context.Context
	decrypted *handover
}

func (g *gate) admits(password string) bool {
	return g.broker.current.Load().issuerFor(password) != nil
}

func (g *gate) connect(ctx context.Context, password string, host pack.Host) (func(net.Conn), *refusal) {
	rules := g.broker.current.Load()
	issuer := rules.issuerFor(password)
	bound := rules.hosts.Match(host.Name, host.Port)
	switch {
	case bound && issuer != nil && issuer.hosts.Match(host.Name, host.Port):
		config, err := issuer.serverConfig(host.Name)
		if err != nil {
			return nil, refuse(http.StatusInternalServerError, "cannot make a certificate for %s: %v", host, err)
		}
		return func(client net.Conn) { g.decrypt(newSession(client, host, g.reach), config) }, nil
	case g.reach == AnyHost:
		return rules.upstream.tunnel(ctx, g.life, host)
	case bound:
		return nil, refuse(http.StatusForbidden, "%s was bound after this command started; start it again", host)
	}
	return nil, notBound(host)
}

func notBound(host pack.Host) *refusal {
	return refuse(http.StatusForbidden, "no secret is bound to %s, and from a container the broker reaches only bound hosts", host)
}

func (g *gate) plain(r *http.Request, host pack.Host) (http.RoundTripper, *refusal) {
	rules := g.broker.current.Load()
	if names := rules.meantFor(r, host.Name); len(names) > 0 {
		g.broker.recordUses(names, host, http.StatusForbidden)
		return nil, refuse(http.StatusForbidden, "%s is sent only over HTTPS; change the URL to https://", strings.Join(names, " and "))
	}
	if g.reach == BoundHosts {
		return nil, onlyHTTPS(host)
	}
	return rules.upstream.plain, nil
}

func onlyHTTPS(host pack.Host) *refusal {
	return refuse(http.StatusForbidden, "the broker reaches %s only over HTTPS; change the URL to https://", host.Name)
}

// decrypt answers a client's TLS, and hands the connection to the server of exchanges.
// That server's goroutine is thus spared the large stack that a handshake needs.
func (g *gate) decrypt(client *session, config *tls.Config) {
	conn := tls.Server(client, config)
	ctx, cancel := context.WithTimeout(g.life, connectTimeout)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		onlyHTTPS(client.host).writeTo(client.Conn)
		hangUp(client.Conn)
		return
	}
	if err != nil || !g.decrypted.give(conn) {
		_ = conn.Close()
	}
}

// A handover is a listener for connections that are already open.
type handover struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandover(address net.Addr) *handover {
	return &handover{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handover) give(conn net.Conn) (taken bool) {
	select {
	case h.conns <- conn:
		return true
	case <-h.closed:
		return false
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return h.address }
