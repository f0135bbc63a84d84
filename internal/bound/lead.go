package bound

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

// markVariable tells an envofs inside a command that the command was led to a
// broker. It has the fields of a mark, with spaces between.
const markVariable = "ENVOFS_BROKER"

// A mark says that address, in network, leads to the broker at port, and that the
// command trusts one of its CAs.
type mark struct{ port, ca, address, network string }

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
	here := mark{l.Address, fingerprint(l.Certificate), l.Address, namespace("net")}
	var was mark
	_, _ = fmt.Sscan(inherited.Get(markVariable), &was.port, &was.ca, &was.address, &was.network) // what is absent stays empty
	if l.keepsProxy(inherited.Get("HTTPS_PROXY"), was, here) {
		return broker.WithoutBypass(withSettingsOf(inherited, env), l.Hosts), nil
	}
	var dial func() (net.Conn, error)
	switch {
	case here.network != l.Network:
		dial = l.dialSocket
	case was.address != l.Address && proxiesOf(env) != l.Proxies: // other hosts must go by the command's own proxy
		dial = l.dialPort
	}
	if dial != nil {
		if err := l.forward(env, dial); err != nil {
			return env, cannotListen(err)
		}
		here.address = l.forwarder.Addr().String()
	}
	env, err := l.trust(env)
	if err != nil {
		return env, err
	}
	env = broker.WithProxy(env, here.address, l.Password, l.Hosts)
	return env.With(markVariable, strings.Join([]string{here.port, here.ca, here.address, here.network}, " ")), nil
}

// keepsProxy reports whether the inherited proxy, which was marked, is the one to keep.
func (l *Lead) keepsProxy(proxy string, was, here mark) bool {
	switch {
	case was.port != here.port, proxy == "":
		return false
	case !strings.HasSuffix(proxy, "@"+was.address):
		// An agent's sandbox has put its own proxy in front of ours, to apply its rules.
		return true
	case was.network != here.network:
		// A sandbox that took the network away from an agent's command means it.
		return l.ByAgent
	}
	return was.ca == here.ca
}

// withSettingsOf returns env with the inherited proxy and roots, over any that the pack has.
func withSettingsOf(inherited, env proc.Environment) proc.Environment {
	isOurs := func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return isSetting(name)
	}
	ours := slices.DeleteFunc(slices.Clone(inherited), func(variable string) bool { return !isOurs(variable) })
	return append(slices.DeleteFunc(slices.Clone(env), isOurs), ours...)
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
