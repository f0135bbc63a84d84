package broker

import (
	"io"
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
	if response.StatusCode == http.StatusNotModified {
		delete(header, "Content-Length") // HTTP/2 clients would wait for that much
	}
	if response.Request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified || response.Body == http.NoBody {
		w.WriteHeader(response.StatusCode)
		return
	}

	client := flushingWriter{w, http.NewResponseController(w)}
	beginStream := sync.OnceFunc(func() {
		// A stand-in need not be as long as its value, so the length is known only at the end.
		delete(header, "Content-Length")
		w.WriteHeader(response.StatusCode)
		_ = client.control.Flush() // the next write fails too
	})
	scrub.Reset(client)
	if size := response.ContentLength; 0 <= size && size <= busyBufferSize && len(response.Trailer) == 0 {
		buffer := busyBuffers.Get().(*[busyBufferSize]byte)
		defer busyBuffers.Put(buffer)
		late := time.AfterFunc(bodyWait, beginStream)
		n, err := response.Body.Read(buffer[:])
		if late.Stop() && int64(n) == size {
			relayWhole(w, response, scrub.bytes(buffer[:n]))
			relayTrailer(w, response, scrub)
			return
		}
		beginStream()
		_, _ = scrub.Write(buffer[:n]) // Flush returns its error
		abortUnlessEnd(err)
	}
	beginStream()
	abortUnlessEnd(pump(scrub, response.Body))
	abortUnlessEnd(scrub.Flush())
	relayTrailer(w, response, scrub)
}

// bodyWait is how long the header of a short response waits for its body, so as to keep its Content-Length.
const bodyWait = 50 * time.Millisecond

// relayWhole answers with a body that came in one piece, as most do.
func relayWhole(w http.ResponseWriter, response *http.Response, body []byte) {
	if int64(len(body)) != response.ContentLength {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)                      // the client may have left
	_, _ = io.Copy(io.Discard, response.Body) // in HTTP/2, trailers may follow
}

func relayTrailer(w http.ResponseWriter, response *http.Response, scrub *scrub) {
	scrub.header(response.Trailer)
	for name, values := range response.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
}

// abortUnlessEnd breaks off the response, so that no client takes a part of it for the whole.
func abortUnlessEnd(err error) {
	if err != nil && err != io.EOF {
		panic(http.ErrAbortHandler)
	}
}

type flushingWriter struct {
	w       io.Writer
	control *http.ResponseController
}

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, f.control.Flush()
}
