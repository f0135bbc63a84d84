// Package broker is the proxy that lets a command use a secret without having it.
//
// The command has a stand-in, and is told to use the broker as its HTTPS proxy.
// A CONNECT to a host that no secret is bound to becomes a plain tunnel. For a
// bound host the broker ends the client's TLS itself, with a certificate from an
// [Authority], and sends each request on over TLS that it has verified. On the way
// out, stand-ins in the headers and the query become the values that are bound
// to that host. On the way back, every value becomes its stand-in.
//
// net/http leaves values on the heap, so a Broker belongs in a process of its own.
package broker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// A Binding lets Value take the place of StandIn in requests to Hosts.
type Binding struct {
	Name, StandIn, Value string
	Hosts                pack.Hosts
}

// A Config is all that a Broker knows.
type Config struct {
	// Bindings may have one value with several stand-ins. Responses get the first.
	// One with no hosts is only scrubbed, as a former value should be.
	Bindings []Binding
	// Authorities are those that running commands may have been given.
	Authorities []Authority
	// Env names the user's own proxy and roots. See Inherited.
	Env proc.Environment
}

// A Use is one request that had a binding's stand-in, and was for one of its hosts.
type Use struct {
	Time       time.Time
	Name, Host string
	Status     int // that the client got, from the host or from the broker
}

// A Reach says where the clients of a listener may go.
type Reach int

const (
	// BoundHosts is for a container, which must not gain another way out.
	BoundHosts Reach = iota
	// AnyHost passes on what is for other hosts, without reading it.
	AnyHost
)

// A Broker serves any number of listeners.
type Broker struct {
	record func(Use)
	life   context.Context
	end    context.CancelFunc

	configuring sync.Mutex
	current     atomic.Pointer[rules]
}

// New returns a Broker that admits no one until it is configured. It calls record
// before each answer, from many goroutines at once.
func New(record func(Use)) *Broker {
	b := &Broker{record: record}
	b.life, b.end = context.WithCancel(context.Background())
	b.current.Store(&rules{upstream: newUpstream(nil)})
	return b
}

// Configure takes effect with the next request, on open connections too.
func (b *Broker) Configure(config Config) error {
	b.configuring.Lock()
	defer b.configuring.Unlock()
	old := b.current.Load()
	next, err := old.next(config)
	if err != nil {
		return err
	}
	b.current.Store(next)
	if next.upstream != old.upstream {
		old.upstream.closeIdle()
	}
	return nil
}

// Serve answers the clients of l until l or b is closed, and then ends their connections.
func (b *Broker) Serve(l net.Listener, reach Reach) error {
	life, end := context.WithCancel(b.life)
	defer end()
	decrypted := newHandover(l.Addr())
	inner := newServer(life, http.HandlerFunc(b.exchange))
	inner.ConnContext = withSession
	go func() { _ = serveUntil(life, inner, decrypted) }() // a handover fails only by being closed
	return serveProxy(life, l, &gate{b, reach, life, decrypted})
}

// Close ends every listener and connection.
func (b *Broker) Close() {
	b.end()
	b.current.Load().upstream.closeIdle()
}

// ballast is never touched, and so takes no memory. It only counts as live, which
// keeps the garbage collector from running all the time while the real heap is small.
var ballast []byte //nolint:unused // only the collector reads it

// Beyond mostDescriptors, a client waits until another has left.
const mostDescriptors = 16 << 10

// TuneProcess bounds the memory and the latency of a process that is only a broker.
func TuneProcess() {
	useOneProcessor()
	ballast = make([]byte, 12<<20)
	debug.SetGCPercent(8)

	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = min(limit.Cur, mostDescriptors)
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) // anyone may lower it
	}
}

func serveUntil(life context.Context, server *http.Server, l net.Listener) error {
	context.AfterFunc(life, func() { _ = server.Close() })
	err := server.Serve(l)
	if errors.Is(err, http.ErrServerClosed) || errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
