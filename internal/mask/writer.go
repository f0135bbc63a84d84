package mask

import (
	"io"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/inplace"
)

// ShortestWait is how long a Writer holds back an ending that is probably no secret.
const ShortestWait = 100 * time.Millisecond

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
	bare   bool     // set by NewReplacer
	whole  appender // dst, during Replace

	fingerprints fingerprintSet

	text    []byte // the stream from the offset base on, as far back as a match could start
	base    int64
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
	return &Writer{dst: dst, search: m.newSearch(), fingerprints: m.fingerprints, names: map[string]bool{}}
}

// Write masks p. It also returns the error of a delayed write to dst.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.take(p)
	if w.err != nil {
		return 0, w.err
	}
	if w.done < w.end() {
		w.releaseLater()
	}
	return len(p), nil
}

// take searches p, and passes on what is settled.
func (w *Writer) take(p []byte) {
	own, start := w.text, w.end()
	w.search.feed(p, w.found)
	w.fingerprints.feed(own, p, start, w.found)
	if w.needed(start+int64(len(p))) == start {
		// All that matters is in p, so only its ending is copied.
		w.text, w.base = p, start
		w.release(w.settled())
		w.forget(own)
		return
	}
	w.text = append(own, p...)
	w.release(w.settled())
	// What is no longer needed goes once that costs less than it took to read.
	if w.needed(w.end())-w.base > int64(len(w.text)/2) {
		w.forget(w.text)
	}
}

// Flush passes on what is held back.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.release(w.end())
	return w.err
}

// Holding reports whether anything is held back.
func (w *Writer) Holding() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.done < w.end()
}

// Masked returns the sorted names of the secrets that have been replaced.
func (w *Writer) Masked() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.names))
}

// A Tail is the end of a stream that is to go on through another Writer. It may
// hold the start of a secret.
type Tail struct {
	Text []byte
	// Passed counts the bytes of Text that have been passed on or replaced already.
	Passed int
}

// Suspend ends the use of w in the middle of a stream. Unlike Flush, it keeps
// what is held back, for Resume.
func (w *Writer) Suspend() (Tail, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.releaseIfDue()
	tail := Tail{Text: w.text, Passed: int(w.done - w.base)}
	w.text, w.base, w.done, w.pending = nil, w.end(), w.end(), nil // the timer now finds nothing
	return tail, w.err
}

// Resume returns a Writer that goes on where another was suspended.
func (m *Matcher) Resume(dst io.Writer, tail Tail) *Writer {
	w := m.NewWriter(dst)
	w.done = int64(tail.Passed)
	_, _ = w.Write(tail.Text) // the next Write or Flush returns its error
	return w
}

func (w *Writer) end() int64 { return w.base + int64(len(w.text)) }

// found adds s to the pending matches, unless one covers it, in place of those that it covers.
func (w *Writer) found(s span) {
	if s.end <= w.done {
		return
	}
	at := sort.Search(len(w.pending), func(i int) bool { return compareSpans(s, w.pending[i]) < 0 })
	if at > 0 && w.pending[at-1].end >= s.end {
		return
	}
	after := at
	for after < len(w.pending) && w.pending[after].end <= s.end {
		after++
	}
	w.pending = slices.Replace(w.pending, at, after, s)
}

// settled returns the offset from which the stream is worth holding back.
//
// Almost any ending could start a match in the squeezed stream, even one that
// is followed by a line end. Waiting for each would delay every prompt, so there
// has to be more evidence. Without it, a few bytes of a part may get out ahead.
func (w *Writer) settled() int64 {
	s := &w.search
	open, inPart := s.parts.unfinished()
	loose := s.loose.state
	if loose.open > 0 && (inPart || loose.open-loose.lead() >= windowSize || endsInWrappedBase64(w.text)) {
		open = max(open, loose.open)
	}
	word := w.fingerprints.unfinished(w.text)
	return min(s.exactStart(), s.stream.offset(s.stream.position-int64(open)), w.end()-int64(word))
}

const (
	// wrapWidth is the narrowest that base64 is commonly wrapped: Ruby uses 60
	// columns, PEM 64 and MIME 76.
	wrapWidth = 60
	// wrapContext has room for such a line, its end and a part's start on the next.
	wrapContext = wrapWidth + len(`\r\n`) + windowSize
)

func endsInWrappedBase64(text []byte) bool {
	return inplace.LongestRun(text[max(len(text)-wrapContext, 0):], inplace.IsBase64) >= wrapWidth
}

// release passes on the stream before limit, and any match that starts there.
func (w *Writer) release(limit int64) {
	out := w.out[:0]
	for ; len(w.pending) > 0 && w.pending[0].start < limit; w.pending = w.pending[1:] {
		s := w.pending[0]
		continues := s.name == w.last.name && s.start < w.last.end && w.done == w.last.end
		out = append(out, w.advance(s.start)...)
		if !continues {
			out = w.appendName(out, s.name)
			w.names[s.name] = true
		}
		w.advance(s.end)
		w.last = s
	}
	if rest := w.advance(limit); len(out) == 0 {
		w.emit(rest)
	} else {
		w.out = append(out, rest...)
		w.emit(w.out)
	}
}

// needed returns the offset from which a stream with this end has to be kept.
func (w *Writer) needed(end int64) int64 {
	return min(w.done, w.search.earliest(), end-int64(max(wrapContext, w.fingerprints.longest)))
}

// forget moves the text that is still needed into buffer, and drops the rest.
func (w *Writer) forget(buffer []byte) {
	from := w.needed(w.end())
	w.text, w.base = append(buffer[:0], w.text[from-w.base:]...), from
}

func (w *Writer) appendName(out []byte, name string) []byte {
	if w.bare {
		return append(out, name...)
	}
	out = append(out, "<envofs:"...)
	out = append(out, name...)
	return append(out, '>')
}

// advance moves done up to an offset, and returns the text that it moved over.
func (w *Writer) advance(to int64) []byte {
	from := w.done
	w.done = max(from, to)
	return w.text[from-w.base : w.done-w.base]
}

func (w *Writer) emit(p []byte) {
	if len(p) > 0 && w.err == nil {
		_, w.err = w.dst.Write(p)
	}
}

// wait returns the time for which a paused stream is held back. One byte
// starts a secret by chance all the time, and ten hardly ever do.
func (w *Writer) wait() time.Duration {
	if w.bare {
		return w.replacerWait()
	}
	harmless := max(w.done, w.search.exactStart()+int64(w.search.exact.state.lead()))
	if len(w.pending) > 0 {
		harmless = max(harmless, w.pending[len(w.pending)-1].end)
	}
	exposed := time.Duration(min(max(w.end()-harmless, 1), 10))
	return exposed * exposed * ShortestWait
}

func (w *Writer) releaseLater() {
	wait := w.wait()
	w.deadline = time.Now().Add(wait)
	if w.timer != nil {
		w.timer.Reset(wait)
		return
	}
	w.timer = time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.releaseIfDue() // it is not if a Write took the lock first
	})
}

func (w *Writer) releaseIfDue() {
	if !time.Now().Before(w.deadline) {
		w.release(w.end())
	}
}
