package bound

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

// A Lead takes one command to a broker. It must be closed.
type Lead struct {
	Route
	// Home is the view or the locker that the route came from, if any.
	Home string
	// Dial connects to a Unix socket.
	Dial func(path string) (*net.UnixConn, error)
	// ByAgent is set for a command that an agent has handed to envofs.
	ByAgent bool

	forwarder net.Listener
	sweeper   *proc.Sweeper
}

// Apply returns env with the variables that take its clients to the broker.
// inherited is this process's own environment.
func (l *Lead) Apply(env, inherited proc.Environment) (proc.Environment, error) {
	was := markIn(inherited)
	now := mark{Broker: l.Address, CA: fingerprint(l.Certificate), Proxy: l.Address, Network: namespace("net"), Own: broker.Inherited(usersOwn(inherited))}
	if was.Broker == now.Broker {
		if l.keepsProxy(inherited, was, now) {
			return broker.WithoutBypass(withSettings(env, inherited), l.Hosts), nil
		}
		env = withSettings(env, usersOwn(inherited)) // to lead it afresh
	}

	if dial := l.detour(env, now.Network); dial != nil {
		if err := l.forward(env, dial); err != nil {
			return env, cannotListen(err)
		}
		now.Proxy = l.forwarder.Addr().String()
	}
	env, err := l.trust(env)
	if err != nil {
		return env, err
	}
	return now.addTo(broker.WithProxy(env, now.Proxy, l.Password, l.Hosts)), nil
}

// keepsProxy reports whether the way by which an outer command was led to the same
// broker will do for this one.
func (l *Lead) keepsProxy(inherited proc.Environment, was, now mark) bool {
	switch {
	case inherited.Get("HTTPS_PROXY") == "":
		return false
	case !was.isProxyOf(inherited):
		// An agent's sandbox has put its own proxy in front of ours, to apply its rules.
		return true
	case was.Network != now.Network:
		// A sandbox that took the network away from an agent's command means it.
		return l.ByAgent
	}
	return was.CA == now.CA
}

// detour returns how a forwarder reaches the broker, or nil if the command needs none.
func (l *Lead) detour(env proc.Environment, network string) func() (net.Conn, error) {
	switch {
	case network != l.Network: // as in a container
		return l.dialSocket
	case proxiesOf(env) != l.Proxies: // other hosts must go by the command's own proxy
		return l.dialPort
	}
	return nil
}

// forward serves a port that passes bound hosts on to the broker, and reaches the
// others as the command itself would.
func (l *Lead) forward(env proc.Environment, dial func() (net.Conn, error)) (err error) {
	if l.forwarder, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return err
	}
	forwarder := broker.Forwarder{Passwords: []string{l.Password}, Bound: l.Hosts.Match, Dial: dial, Env: broker.Inherited(env)}
	go func() { _ = forwarder.Serve(l.forwarder) }() // it ends with the listener
	return nil
}

func (l *Lead) dialSocket() (net.Conn, error) {
	conn, err := l.Dial(filepath.Join(l.Home, SocketFile))
	for start := time.Now(); l.socketIsDue(err) && time.Since(start) < patience; {
		time.Sleep(10 * time.Millisecond)
		conn, err = l.Dial(filepath.Join(l.Home, SocketFile))
	}
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, errors.New("this sandbox may not connect to the broker's socket; start the agent with `envofs run`")
	}
	return nil, errUnreachable
}

// socketIsDue reports whether a dial failed in a live view that has yet to bind its
// socket. That of a run does so only when the socket is first sought.
func (l *Lead) socketIsDue(dialErr error) bool {
	if !errors.Is(dialErr, fs.ErrNotExist) && !errors.Is(dialErr, syscall.ECONNREFUSED) {
		return false
	}
	_, err := os.Stat(filepath.Join(l.Home, mount.StatusFile))
	return err == nil
}

func (l *Lead) dialPort() (net.Conn, error) {
	conn, err := net.Dial("tcp4", l.Address)
	if err != nil {
		return nil, errUnreachable
	}
	return conn, nil
}

var errUnreachable = errors.New("the broker cannot be reached; `envofs doctor`, where the environment was mounted, says whether it is still up")

// NeedsParent reports whether this process has to stay for as long as the command runs.
func (l *Lead) NeedsParent() bool { return l.forwarder != nil || l.sweeper != nil }

// Close takes down what Apply has set up.
func (l *Lead) Close() {
	if l.forwarder != nil {
		_ = l.forwarder.Close()
	}
	if l.sweeper != nil {
		l.sweeper.Sweep()
	}
}
