package bound

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/message"
)

// After mostDeaths brokers that each died within steadyLife, no other is started
// for that long. A client that waits would otherwise start one after another.
const (
	mostDeaths = 3
	steadyLife = time.Minute
)

// keep starts a broker whenever a client waits and none runs, until the keeper is closed.
func (k *Keeper) keep(fds []unix.PollFd) {
	for deaths := 0; awaitClient(fds); {
		started := time.Now()
		death := k.runBroker()
		if death == nil {
			continue
		}
		if time.Since(started) > steadyLife {
			deaths = 0
		}
		deaths++
		if deaths == mostDeaths {
			k.pause(fmt.Errorf("the broker has died %d times in a row; last, %w", deaths, death))
			deaths = 0
		}
	}
}

// pollSet returns what awaitClient watches. The caller holds the lock.
func (k *Keeper) pollSet() (fds []unix.PollFd) {
	for _, file := range append([]*os.File{k.woken}, k.listeners()...) {
		fds = append(fds, unix.PollFd{Fd: int32(file.Fd()), Events: unix.POLLIN})
	}
	return fds
}

// awaitClient reports whether a client has connected, and leaves it for the broker to accept.
func awaitClient(fds []unix.PollFd) bool {
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[0].Revents == 0
		}
	}
}

// runBroker returns when the broker has ended, with the cause unless the keeper ended it.
func (k *Keeper) runBroker() (death error) {
	p, death := k.startBroker()
	if p != nil {
		death = p.wait()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running = nil
	if death != nil {
		k.note(func(s *State) { s.Death, s.DiedAt = death, time.Now() })
	}
	return death
}

func (k *Keeper) startBroker() (*process, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, nil
	}
	p, err := startProcess(k.Dir, k.listeners(), k.Record)
	if err != nil {
		return nil, fmt.Errorf("it could not be started: %w", err)
	}
	k.running = p
	if p.configure(k.config()) != nil {
		p.kill()
	}
	return p, nil
}

// pause answers every request for a bound host with the reason why there is no broker.
func (k *Keeper) pause(cause error) {
	k.mu.Lock()
	retry := k.retry
	if k.closed {
		k.mu.Unlock()
		return
	}
	k.note(func(s *State) { s.Down = message.WithHint(cause, "`envofs refresh` tries again at once") })
	refuse := func() (net.Conn, error) { return nil, fmt.Errorf("%w; it is tried again in a minute", cause) }
	forwarder := broker.Forwarder{Dial: refuse, Env: broker.Inherited(os.Environ())}
	for _, authority := range k.authorities {
		forwarder.Passwords = append(forwarder.Passwords, authority.Password)
	}
	for i, file := range k.listeners() {
		forwarder.Bound = func(string, int) bool { return true }
		if reachOf(i) == broker.AnyHost { // an agent still reaches its model
			forwarder.Bound = k.latest().Hosts.Match
		}
		if listener, err := net.FileListener(file); err == nil {
			defer listener.Close()
			go func(f broker.Forwarder) { _ = f.Serve(listener) }(forwarder) // it ends with the listener
		}
	}
	k.mu.Unlock()

	select {
	case <-retry:
	case <-time.After(steadyLife):
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.note(func(s *State) { s.Down = nil })
}
