package mask

import (
	"io"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Writer passes a stream on with each secret replaced by <envofs:NAME>.
//
// It holds back only an ending that could be the start of a secret. If the
// stream then pauses, as it does at a prompt, the ending is let go after a wait
// that grows with its length. Should it prove to be a secret after all, the
// rest is still replaced.
type Writer struct {
	mu     sync.Mutex
	dst    io.Writer
	err    error
	search search

	held    []byte // the stream from done on
	done    int64  // the offset up to which the stream has been passed on
	pending []span // matches that a longer one may yet cover; both ends ascend
	last    span   // the latest match that was replaced
	names   map[string]bool
	out     []byte

	timer    *time.Timer
	deadline time.Time
}

// NewWriter returns a Writer to dst, which must be flushed at the end.
func (m *Matcher) NewWriter(dst io.Writer) *Writer {
	return &Writer{dst: dst, search: m.newSearch(), names: map[string]bool{}}
}

// Write masks p. It also returns the error of a delayed write to dst.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = append(w.held, p...)
	w.search.feed(p, w.found)
	if w.release(w.search.settled()); w.err != nil {
		return 0, w.err
	}
	if len(w.held) > 0 {
		w.releaseLater()
	}
	return len(p), nil
}

// Flush passes on what is held back.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release(w.end())
	return w.err
}

// Masked returns the sorted names of the secrets that have been replaced.
func (w *Writer) Masked() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.names))
}

func (w *Writer) end() int64 { return w.done + int64(len(w.held)) }

func (w *Writer) found(match *state, end int64) {
	s := span{w.search.offset(end - int64(match.depth)), w.search.offset(end-1) + 1, match.forms[0].name}
	for n := len(w.pending); n > 0 && w.pending[n-1].start >= s.start; n-- {
		w.pending = w.pending[:n-1]
	}
	w.pending = append(w.pending, s)
}

// release passes on the stream before limit, and any match that starts there.
func (w *Writer) release(limit int64) {
	out := w.out[:0]
	advance := func(to int64) (passed []byte) {
		n := max(to-w.done, 0)
		passed, w.held, w.done = w.held[:n], w.held[n:], w.done+n
		return passed
	}
	whole := w.held
	for ; len(w.pending) > 0 && w.pending[0].start < limit; w.pending = w.pending[1:] {
		s := w.pending[0]
		out = append(out, advance(s.start)...)
		if s.name != w.last.name || s.start >= w.last.end {
			out = append(append(append(out, "<envofs:"...), s.name...), '>')
			w.names[s.name] = true
		}
		advance(s.end)
		w.last = s
	}
	if rest := advance(limit); len(out) == 0 {
		w.emit(rest)
	} else {
		w.out = append(out, rest...)
		w.emit(w.out)
	}
	if len(w.held) <= len(whole)/2 { // moving it costs less than was just passed on
		w.held = append(whole[:0], w.held...)
	}
}

func (w *Writer) emit(p []byte) {
	if len(p) > 0 && w.err == nil {
		_, w.err = w.dst.Write(p)
	}
}

// releaseLater sets the time for which a paused stream is held back. One byte
// starts a secret by chance all the time, and ten hardly ever do.
func (w *Writer) releaseLater() {
	exposed := w.end() - w.done
	if len(w.pending) > 0 && w.pending[0].start <= w.done {
		exposed = w.end() - w.pending[0].end
	}
	n := time.Duration(min(max(exposed, 1), 10))
	wait := n * n * 100 * time.Millisecond
	w.deadline = time.Now().Add(wait)
	if w.timer != nil {
		w.timer.Reset(wait)
		return
	}
	w.timer = time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !time.Now().Before(w.deadline) { // else a Write took the lock first
			w.release(w.end())
		}
	})
}
