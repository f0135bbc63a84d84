package broker

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// A response that has a length, and is short and prompt, is gathered whole so that it can have one again.
	longestWhole, wholeWait = 1 << 20, 50 * time.Millisecond

	// Pieces of bulkSize or more are probably a download. Sending several as one
	// chunk saves two of every three TLS records.
	bulkSize, chunkWait = 2 << 10, 2 * time.Millisecond
	// chunkSize leaves room for what HTTP and TLS add, so that a chunk is one system call.
	chunkSize = batchSize/2 - 16<<10
)

// A bodyWriter sends the header and body of a response.
type bodyWriter struct {
	w      http.ResponseWriter
	status int
	// conn is nil under HTTP/2, where a write may wait for the client to make room.
	conn *batchingConn

	mu    sync.Mutex
	begun bool // the header has been sent
	// gathered has what waits to be sent, by timer at the latest. It is nil if nothing does.
	gathered []byte
	batch    *batch // holds gathered, once the header has been sent
	timer    *time.Timer
	err      error
}

func newBodyWriter(w http.ResponseWriter, response *http.Response) *bodyWriter {
	b := &bodyWriter{w: w, status: response.StatusCode}
	if response.Request.ProtoMajor == 1 {
		b.conn = sessionOf(response.Request).batchingConn
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if size := response.ContentLength; 0 <= size && size <= longestWhole && len(response.Trailer) == 0 {
		b.gather(make([]byte, 0, size), wholeWait)
	} else {
		b.send(nil)
	}
	return b
}

func (b *bodyWriter) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := chunkSize
	if !b.begun {
		limit = longestWhole
	}
	if len(b.gathered)+len(p) > limit {
		b.sendGathered()
	}
	if b.gathered == nil && bulkSize <= len(p) && len(p) < chunkSize {
		if b.batch = takeBatch(); b.batch != nil {
			b.gather(b.batch[:0], chunkWait)
		}
	}
	if b.gathered == nil {
		b.send(p)
	} else {
		b.gathered = append(b.gathered, p...)
	}
	return len(p), b.err
}

// flush sends what has been gathered, as a part of the body.
func (b *bodyWriter) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sendGathered()
}

// finish sends what has been gathered, as the end of the body.
func (b *bodyWriter) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.begun {
		b.sendGathered()
		return
	}
	b.timer.Stop()
	if b.status != http.StatusNoContent {
		b.w.Header().Set("Content-Length", strconv.Itoa(len(b.gathered)))
	}
	b.w.WriteHeader(b.status)
	_, _ = b.w.Write(b.gathered) // the client may have left
	b.gathered = nil
}

func (b *bodyWriter) gather(buffer []byte, wait time.Duration) {
	b.gathered = buffer
	if b.timer == nil {
		b.timer = time.AfterFunc(wait, b.flush)
	} else {
		b.timer.Reset(wait)
	}
}

func (b *bodyWriter) sendGathered() {
	if b.gathered == nil {
		return
	}
	b.timer.Stop()
	if b.conn != nil {
		b.conn.together(func() { b.send(b.gathered) })
	} else {
		b.send(b.gathered)
	}
	if b.batch != nil {
		b.batch.release()
	}
	b.gathered, b.batch = nil, nil
}

func (b *bodyWriter) send(p []byte) {
	if !b.begun {
		b.begun = true
		b.w.WriteHeader(b.status)
	}
	if b.err == nil {
		_, b.err = b.w.Write(p)
	}
	if b.err == nil {
		b.err = http.NewResponseController(b.w).Flush()
	}
}
