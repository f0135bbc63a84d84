package bound

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/proc"
)

// patience is how long a broker may take to apply a configuration. It needs a few
// milliseconds, unless someone has stopped it.
const patience = 10 * time.Second

// A process is the keeper's side of one broker.
type process struct {
	cmd     *exec.Cmd
	configs *os.File
	applied chan struct{}
	ended   chan struct{} // it has closed its reports, as it does by dying
	killed  atomic.Bool
}

func startProcess(dir string, listeners []*os.File, record func(int, broker.Use)) (*process, error) {
	configs, configsInlet, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer configs.Close()
	p := &process{cmd: proc.Detached(BrokerCommand, dir), configs: configsInlet, applied: make(chan struct{}, 1), ended: make(chan struct{})}
	// What net/http logs may quote a server, so stderr goes nowhere. A container may
	// have no /dev/null, and the reading end of a pipe serves as well.
	p.cmd.Stdin, p.cmd.Stderr, p.cmd.ExtraFiles = configs, configs, listeners
	p.cmd.Env = cleanWithSettings(os.Environ())
	reports, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		configsInlet.Close()
		return nil, err
	}
	go p.listen(reports, record)
	return p, nil
}

func (p *process) listen(reports io.Reader, record func(int, broker.Use)) {
	defer close(p.ended)
	for decoder := json.NewDecoder(reports); ; {
		var r report
		if decoder.Decode(&r) != nil {
			return
		}
		if r.Applied {
			p.applied <- struct{}{}
		}
		for _, use := range r.Uses {
			if record != nil {
				record(p.cmd.Process.Pid, use)
			}
		}
	}
}

// configure returns once the broker has applied a configuration, or has died.
func (p *process) configure(config crypto.Sealed) error {
	deadline := time.Now().Add(patience)
	_ = p.configs.SetWriteDeadline(deadline) // a pipe supports one
	if err := writeConfig(p.configs, config); errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	select {
	case <-p.applied:
	case <-p.ended:
	case <-time.After(time.Until(deadline)):
		return os.ErrDeadlineExceeded
	}
	return nil
}

// kill returns once the broker can serve nothing more.
func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // fails only if it has ended
	for {
		select {
		case <-p.applied: // it came too late
		case <-p.ended:
			return
		}
	}
}

// wait returns why the broker ended, or nil if kill ended it.
func (p *process) wait() error {
	<-p.ended
	_ = p.configs.Close()
	_ = p.cmd.Wait() // the state says more
	switch state := p.cmd.ProcessState; {
	case p.killed.Load():
		return nil
	case state == nil:
		return errors.New("it ended")
	case state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL:
		return errors.New("it was killed, as by `kill -9` or for lack of memory")
	default:
		return fmt.Errorf("it ended with %v", state)
	}
}
