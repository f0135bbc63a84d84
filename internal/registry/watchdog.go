package registry

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	minRate     = 8 << 10 // bytes a second
	maxTransfer = time.Hour
)

var errStalled = errors.New("it stalled, or was too slow")

// A watchdog cancels a request that stalls or only trickles. A fixed time-out
// cannot: one short enough for a dead server would cut off a large bundle.
// Each minRate bytes put the deadline off by a second, to at most silence from now.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence time.Duration
	end     time.Time

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
}

func watch(ctx context.Context, silence time.Duration) *watchdog {
	now := time.Now()
	dog := &watchdog{silence: silence, deadline: now.Add(silence), end: now.Add(maxTransfer)}
	dog.ctx, dog.cancel = context.WithCancelCause(ctx)
	dog.timer = time.AfterFunc(silence, func() { dog.cancel(errStalled) })
	return dog
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// extend adds time, up to a limit from now.
func (w *watchdog) extend(by, limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := min(time.Until(w.deadline)+by, limit, time.Until(w.end))
	w.deadline = time.Now().Add(left)
	w.timer.Reset(left)
}

// blame returns errStalled in place of an error that the watchdog caused.
func (w *watchdog) blame(err error) error {
	if errors.Is(context.Cause(w.ctx), errStalled) {
		return errStalled
	}
	return err
}

// A meter reports a bundle's bytes to a watchdog and to Client.Progress.
type meter struct {
	io.Reader
	dog         *watchdog
	progress    func(done, total int64)
	done, total int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if n > 0 {
		m.done += int64(n)
		m.dog.extend(time.Duration(n)*time.Second/minRate, m.dog.silence)
		if m.progress != nil {
			m.progress(m.done, m.total)
		}
	}
	return n, err
}
