package mask

import (
	"io"
	"math"
	"time"
)

// NewReplacer returns a Writer that puts a secret's bare Name in its place.
//
// It is for streams that programs read, where a pause says little. The wait for
// an ending grows with all that has been seen of a secret, whether or not it was
// let go, so a value that arrives a byte at a time does not get out that way.
func (m *Matcher) NewReplacer(dst io.Writer) *Writer {
	w := m.NewWriter(dst)
	w.bare = true
	return w
}

// Reset drops what is held back, and starts another stream. That is much cheaper than a new Writer.
func (w *Writer) Reset(dst io.Writer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	w.search.restart()
	w.dst, w.err = dst, nil
	w.text, w.base, w.done, w.pending, w.last = w.text[:0], 0, 0, nil, span{}
	clear(w.names)
}

// Replace resets w, and appends to dst what it makes of a whole text.
func (w *Writer) Replace(dst, text []byte) []byte {
	w.Reset(&w.whole)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.whole = dst
	w.text = append(w.text, text...)
	w.search.feed(text, w.found)
	w.release(w.end())
	dst, w.whole = w.whole, nil
	return dst
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// replacerWait returns how long a replacer holds back the ending of a paused stream.
func (w *Writer) replacerWait() time.Duration {
	const forever = math.MaxInt64 / 2
	exact := w.search.exact.state
	seen := exact.open - exact.lead()
	if open, inPart := w.search.parts.unfinished(); inPart {
		seen = max(seen, open)
	}
	if seen >= MinLength {
		return forever
	}
	return time.Duration(max(seen*seen, 1)) * ShortestWait
}
