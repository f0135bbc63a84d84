package bound

import (
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// UsesKept is how many of the latest uses are worth reporting.
const UsesKept = 256

// A Keeper keeps one broker. It does nothing until it is given a binding.
type Keeper struct {
	// Dir is the workdir or the mountpoint. Paths in the pack's settings start there.
	Dir string
	// Record is told of each use of a bound secret, with the broker's pid. It may be nil.
	Record func(pid int, use broker.Use)

	mu      sync.Mutex // guards the fields up to state
	handout secret.Handout
	history history
	// authorities has one for each set of hosts that was bound, oldest first.
	authorities  []broker.Authority
	certificates map[string][]byte // of the authorities, as far as they were asked for
	port         *os.File
	address      string
	socket       *os.File // the one in the view; nil if there is none
	running      *process
	closed       bool
	starting     sync.Once
	// Closing wake ends the waits for a client, which watch woken too.
	wake, woken *os.File
	retry       chan struct{} // ends a pause

	state atomic.Pointer[State] // is read without the lock, for the doctor
}

// A State is how a broker has fared.
type State struct {
	// Down says why no request can be served.
	Down error
	// SocketErr says why containers cannot reach the broker.
	SocketErr error
	// Death is how a broker last ended unasked, and DiedAt when.
	Death  error
	DiedAt time.Time
}

// State returns the present state, without waiting for anything.
func (k *Keeper) State() State {
	if state := k.state.Load(); state != nil {
		return *state
	}
	return State{}
}

// note changes the state. The caller holds the lock.
func (k *Keeper) note(change func(*State)) {
	state := k.State()
	change(&state)
	k.state.Store(&state)
}

// Update takes the bindings of a new version. Every request from its return on
// has the new values.
func (k *Keeper) Update(h secret.Handout) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed || len(h.Bindings) == 0 && k.port == nil {
		return
	}
	k.handout, k.history = h, k.history.after(k.handout, h)
	if err := k.prepare(); err != nil {
		k.note(func(s *State) { s.Down = err })
	}
	if k.running != nil && k.running.configure(k.config()) != nil {
		k.running.kill() // it must not go on with the old values
	}
}

// prepare opens the port, and makes a CA for the hosts unless the latest is for the same.
func (k *Keeper) prepare() error {
	if k.port == nil {
		port, address, err := listenOnLoopback()
		if err != nil {
			return cannotListen(err)
		}
		if k.woken, k.wake, err = os.Pipe(); err != nil {
			port.Close()
			return err
		}
		k.port, k.address = port, address
		k.retry, k.certificates = make(chan struct{}, 1), map[string][]byte{}
		k.note(func(s *State) { s.Down = nil })
	}
	var hosts pack.Hosts
	for _, b := range k.handout.Bindings {
		hosts = hosts.With(b.Hosts...)
	}
	if len(hosts) == 0 || len(k.authorities) > 0 && slices.Equal(hosts, k.latest().Hosts) {
		return nil
	}
	authority, err := broker.NewAuthority(hosts)
	if err != nil {
		return err
	}
	k.authorities = append(k.authorities, authority)
	return nil
}

func (k *Keeper) latest() broker.Authority { return k.authorities[len(k.authorities)-1] }

// Route returns the way to the broker for a command that starts now, or nil.
func (k *Keeper) Route() *Route {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.handout.Bindings) == 0 || len(k.authorities) == 0 {
		return nil
	}
	latest := k.latest()
	return &Route{
		Address: k.address, Network: namespace("net"), Password: latest.Password, Certificate: latest.Certificate, Hosts: latest.Hosts,
		Roots: rootsOf(os.Environ()), Mounts: namespace("mnt"), Proxies: proxiesOf(os.Environ()),
	}
}

// Certificates returns the files that lie ready for commands, by their paths in
// a view or a locker. Those of earlier CAs stay, since a process may yet read them.
func (k *Keeper) Certificates() map[string][]byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, authority := range k.authorities {
		dir := certificateDir(authority.Certificate)
		if k.certificates[dir+"/"+bundleFile] != nil {
			continue
		}
		for name, content := range certificateFiles(authority.Certificate, os.Environ()) {
			k.certificates[dir+"/"+name] = content
		}
	}
	return maps.Clone(k.certificates)
}

// Start has clients served from now on. view is the .envo in which to bind the
// socket, or "". Start does nothing before the first binding, or a second time.
func (k *Keeper) Start(view string) {
	k.mu.Lock()
	listens := k.port != nil
	k.mu.Unlock()
	if listens {
		k.starting.Do(func() { k.start(view) })
	}
}

func (k *Keeper) start(view string) {
	var socket *os.File
	var socketErr error
	if view != "" {
		socket, socketErr = listenInView(view)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.socket = socket
	k.note(func(s *State) { s.SocketErr = socketErr })
	if !k.closed {
		go k.keep(k.pollSet())
	}
}

// AwaitClient returns true once a client waits, and false if none ever will.
func (k *Keeper) AwaitClient() bool {
	k.mu.Lock()
	if k.port == nil || k.closed {
		k.mu.Unlock()
		return false
	}
	fds := k.pollSet()
	k.mu.Unlock()
	return awaitClient(fds)
}

// Retry has the next client start a broker, even if the last few have died.
func (k *Keeper) Retry() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.port != nil && k.State().Down != nil {
		k.note(func(s *State) { s.Down = nil })
		select {
		case k.retry <- struct{}{}:
		default:
		}
	}
}

// Close ends the broker, and with it every connection.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed || k.port == nil {
		k.closed = true
		return
	}
	k.closed = true
	close(k.retry)
	k.retry = nil
	for _, file := range []*os.File{k.wake, k.port, k.socket} {
		_ = file.Close() // a nil one returns an error
	}
	if k.running != nil {
		k.running.kill()
	}
}

func (k *Keeper) listeners() []*os.File {
	if k.socket == nil {
		return []*os.File{k.port}
	}
	return []*os.File{k.port, k.socket}
}

// reachOf says what the listener at an index of listeners may lead to.
func reachOf(index int) broker.Reach {
	if index == 0 {
		return broker.AnyHost
	}
	return broker.BoundHosts
}
