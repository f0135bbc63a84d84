package broker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// A Forwarder is the proxy inside a container. It has no value and no key. It
// passes bound hosts to a Broker, and reaches the others by the container's own
// network, if there is one.
type Forwarder struct {
	// Passwords are those of Authorities. A client needs one here too.
	Passwords []string
	Bound     func(name string, port int) bool
	// Dial connects to the Broker. A client is shown its error.
	Dial func() (net.Conn, error)
	// Env names the container's own proxy.
	Env proc.Environment
}

// Serve answers the clients of l until l is closed, and then ends their connections.
func (f Forwarder) Serve(l net.Listener) error {
	life, end := context.WithCancel(context.Background())
	defer end()
	outside := newUpstream(f.Env)
	defer outside.closeIdle()
	return serveProxy(life, l, &forwarding{f, life, outside})
}

type forwarding struct {
	Forwarder
	life    context.Context
	outside *upstream
}

func (f *forwarding) admits(password string) bool {
	return slices.ContainsFunc(f.Passwords, func(right string) bool { return samePassword(password, right) })
}

func (f *forwarding) connect(ctx context.Context, password string, host pack.Host) (func(net.Conn), *refusal) {
	if !f.Bound(host.Name, host.Port) {
		return f.outside.tunnel(ctx, f.life, host)
	}
	broker, err := f.Dial()
	if err != nil {
		return nil, refuse(http.StatusBadGateway, "%v", err)
	}
	broker, err = askForTunnel(ctx, broker, addressOf(host), url.UserPassword("envofs", password))
	if err == nil {
		return func(client net.Conn) { join(f.life, client, broker) }, nil
	}
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return nil, refuse(http.StatusBadGateway, "the broker does not answer: %v", err)
	}
	if refused.status == http.StatusForbidden { // the binding has been dropped
		if takeOver, failed := f.outside.tunnel(ctx, f.life, host); failed == nil {
			return takeOver, nil
		}
	}
	return nil, &refusal{refused.status, strings.TrimPrefix(refused.reason, strconv.Itoa(refused.status)+" "+refusalPrefix)}
}

// plain cannot tell a stand-in when it sees one, so it refuses every request for a bound name.
func (f *forwarding) plain(_ *http.Request, host pack.Host) (http.RoundTripper, *refusal) {
	if f.Bound(host.Name, host.Port) || f.Bound(host.Name, pack.DefaultPort) {
		return nil, onlyHTTPS(host)
	}
	return f.outside.plain, nil
}
