package broker

import (
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// relayResponse passes a response on, scrubbed, as fast as it arrives.
func relayResponse(w http.ResponseWriter, response *http.Response, scrub *scrub) {
	dropHopByHop(response.Header)
	scrub.header(response.Header)
	header := w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	maps.Copy(header, response.Header)
	if response.Request.Method == http.MethodHead {
		w.WriteHeader(response.StatusCode)
		return
	}
	// A stand-in need not be as long as its value, so the length is known only at the end.
	delete(header, "Content-Length")
	if response.StatusCode == http.StatusNotModified || response.Body == http.NoBody {
		w.WriteHeader(response.StatusCode)
		return
	}

	body := newBodyWriter(w, response)
	scrub.Reset(body)
	err := pump(scrub, response.Body)
	if err == nil {
		err = scrub.Flush()
	}
	if err != nil {
		body.stream()
		panic(http.ErrAbortHandler) // so that no client takes a part for the whole
	}
	body.finish()
	scrub.header(response.Trailer)
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

// A response that has a length, and is short and prompt, is collected so that it can have one again.
const (
	mostCollected  = 1 << 20
	collectingTime = 50 * time.Millisecond
)

// A bodyWriter sends the header and body of a response.
type bodyWriter struct {
	w      http.ResponseWriter
	status int

	mu        sync.Mutex
	collected []byte
	late      *time.Timer // is set for as long as the body is being collected
}

func newBodyWriter(w http.ResponseWriter, response *http.Response) *bodyWriter {
	b := &bodyWriter{w: w, status: response.StatusCode}
	b.mu.Lock()
	defer b.mu.Unlock()
	if size := response.ContentLength; 0 <= size && size <= mostCollected && len(response.Trailer) == 0 {
		b.collected, b.late = make([]byte, 0, size), time.AfterFunc(collectingTime, b.stream)
	} else {
		b.begin()
	}
	return b
}

func (b *bodyWriter) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.late != nil && len(b.collected)+len(p) <= mostCollected {
		b.collected = append(b.collected, p...)
		return len(p), nil
	}
	if b.stopCollecting() {
		b.begin()
	}
	return b.send(p)
}

// stream gives up collecting.
func (b *bodyWriter) stream() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopCollecting() {
		b.begin()
	}
}

// finish sends a body that has been collected whole.
func (b *bodyWriter) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopCollecting() {
		if b.status != http.StatusNoContent {
			b.w.Header().Set("Content-Length", strconv.Itoa(len(b.collected)))
		}
		b.w.WriteHeader(b.status)
		_, _ = b.w.Write(b.collected) // the client may have left
	}
}

func (b *bodyWriter) stopCollecting() (was bool) {
	if b.late == nil {
		return false
	}
	b.late.Stop()
	b.late = nil
	return true
}

func (b *bodyWriter) begin() {
	b.w.WriteHeader(b.status)
	_, _ = b.send(b.collected) // the next write fails too
	b.collected = nil
}

func (b *bodyWriter) send(p []byte) (int, error) {
	n, err := b.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(b.w).Flush()
}
