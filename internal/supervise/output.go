package supervise

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret"
)

// Masking says which of a command's outputs to mask, and what to look for.
type Masking struct {
	Stdout, Stderr bool
	Items          []secret.Item
}

// Needed reports whether m could change anything.
func (m Masking) Needed() bool {
	return (m.Stdout || m.Stderr) && (secret.CanChange(m.Items) || slices.ContainsFunc(secret.Secrets(m.Items), mask.Secret.Sought))
}

// output is the way from a child's stdout and stderr to ours.
type output struct {
	descriptors [3]uintptr // the child's
	relays      []*relay
	items       []secret.Item
	matcher     *mask.Matcher // from the first output on
}

func openOutput(m Masking) (*output, error) {
	o := &output{descriptors: [3]uintptr{0, 1, 2}, items: m.Items}
	if !m.Needed() {
		return o, nil
	}
	if m.Stdout {
		if err := o.relay(1, os.Stdout); err != nil {
			return nil, err
		}
	}
	switch {
	case m.Stderr && m.Stdout && sameFile(os.Stdout, os.Stderr):
		o.descriptors[2] = o.descriptors[1] // two channels would lose the order
	case m.Stderr:
		if err := o.relay(2, os.Stderr); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// relay leads the child's descriptor fd to dst through a relay.
func (o *output) relay(fd int, dst *os.File) error {
	r, err := openRelay(dst)
	if err != nil {
		return err
	}
	o.relays = append(o.relays, r)
	o.descriptors[fd] = r.inlet.Fd()
	return nil
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// start is called once the child has its descriptors.
func (o *output) start() {
	matcher := sync.OnceValue(func() *mask.Matcher {
		o.matcher = mask.New(secret.Secrets(o.items))
		return o.matcher
	})
	for _, r := range o.relays {
		r.start(&masker{dst: r.dst, items: o.items, first: matcher})
	}
}

// resize gives each of the child's terminals the size of ours, and reports
// whether that changed any.
func (o *output) resize() (changed bool) {
	for _, r := range o.relays {
		changed = r.resize() || changed
	}
	return changed
}

// catchUp gives a stopped child's last output a moment to pass, so that it
// comes before the shell's prompt, and leaves the terminal to that shell.
func (o *output) catchUp() {
	if len(o.relays) > 0 {
		time.Sleep(20 * time.Millisecond)
	}
	for _, r := range o.relays {
		r.keyboard.giveBack()
	}
}

// resume takes back what catchUp has left to the shell.
func (o *output) resume() {
	for _, r := range o.relays {
		if r.terminal {
			r.keyboard.follow()
		}
	}
}

// finish passes on what the child wrote before it ended. Since a reader can
// delay that for ever, a signal to end cuts it short.
func (o *output) finish(signals <-chan os.Signal) (masked []string, err error) {
	for _, r := range o.relays {
		r.finish()
	}
	for _, r := range o.relays {
		if !await(r.done, signals) {
			return nil, errors.New("interrupted while passing on the command's last output")
		}
		if r.inUse {
			r.err = handOver(r)
		}
		masked = append(masked, r.masker.masked()...)
		r.masker.close()
		err = errors.Join(err, r.err)
	}
	if o.matcher != nil {
		o.matcher.Close()
	}
	slices.Sort(masked)
	return slices.Compact(masked), err
}

// await waits for done, and for only a moment more once told to end: that
// signal may be the very one that ended the child.
func await(done <-chan struct{}, signals <-chan os.Signal) bool {
	var timeout <-chan time.Time
	for {
		select {
		case <-done:
			return true
		case <-timeout:
			return false
		case s := <-signals:
			if timeout == nil && (s == unix.SIGINT || s == unix.SIGTERM || s == unix.SIGHUP || s == unix.SIGQUIT) {
				timeout = time.After(2 * time.Second)
			}
		}
	}
}
