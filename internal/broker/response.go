package broker

import (
	"io"
	"maps"
	"net/http"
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
		scrub.Reset(io.Discard) // what it holds back may be the start of a value
		body.flush()
		panic(http.ErrAbortHandler) // so that no client takes a part for the whole
	}
	body.finish()
	scrub.header(response.Trailer)
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}
