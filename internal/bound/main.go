package bound

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/broker"
	"github.com/envofs/envofs/internal/proc"
)

// BrokerCommand is the hidden command of envofs that calls BrokerMain.
const BrokerCommand = "_broker"

// BrokerMain is the broker's process, for the workdir or mountpoint dir. It takes
// configs on stdin until that ends, and reports on stdout.
func BrokerMain(dir string) error {
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	broker.TuneProcess()
	out := newReporter(os.Stdout)
	b := broker.New(out.add)
	for first := true; ; first = false {
		c, err := readConfig(os.Stdin)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		env := slices.Concat(broker.Inherited(os.Environ()), settingsIn(dir, c.settings))
		if err := b.Configure(broker.Config{Bindings: c.Bindings, Authorities: c.Authorities, Env: env}); err != nil {
			return err
		}
		if first {
			if err := serveListeners(b, c.Listeners); err != nil {
				return err
			}
		}
		out.send(report{Applied: true})
	}
}

// settingsIn returns a pack's settings with their paths taken from dir.
func settingsIn(dir string, settings proc.Environment) proc.Environment {
	if len(settings) > 0 && os.Chdir(dir) == nil {
		defer func() { _ = os.Chdir("/") }() // dir may be a mount, which must not stay busy
	}
	return broker.Inherited(settings)
}

func serveListeners(b *broker.Broker, count int) error {
	for i := range count {
		file := os.NewFile(uintptr(firstExtraFile+i), "listener")
		listener, err := net.FileListener(file)
		file.Close()
		if err != nil {
			return err
		}
		go func() {
			_ = b.Serve(listener, reachOf(i))
			os.Exit(1) // clients would wait for ever, where the keeper starts another broker
		}()
	}
	proc.CloseInherited()
	return nil
}

// A reporter sends uses in batches, so that no request waits for the keeper.
type reporter struct {
	sending sync.Mutex
	out     *json.Encoder

	mu   sync.Mutex
	uses []broker.Use
	due  chan struct{}
}

func newReporter(w io.Writer) *reporter {
	r := &reporter{out: json.NewEncoder(w), due: make(chan struct{}, 1)}
	go func() {
		for range r.due {
			r.mu.Lock()
			uses := r.uses
			r.uses = nil
			r.mu.Unlock()
			r.send(report{Uses: uses})
			time.Sleep(50 * time.Millisecond)
		}
	}()
	return r
}

func (r *reporter) add(use broker.Use) {
	r.mu.Lock()
	r.uses = append(r.uses[max(0, len(r.uses)-UsesKept+1):], use)
	r.mu.Unlock()
	select {
	case r.due <- struct{}{}:
	default:
	}
}

func (r *reporter) send(line report) {
	r.sending.Lock()
	defer r.sending.Unlock()
	_ = r.out.Encode(line) // if the keeper is gone, stdin ends next
}
