package broker

import (
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/envofs/envofs/pack"
)

// exchange answers one request inside a connection to a bound host.
func (b *Broker) exchange(w http.ResponseWriter, r *http.Request) {
	underWay.Add(1)
	defer underWay.Add(-1)
	session, rules := sessionOf(r), b.current.Load()
	values := rules.substitution(func(bound pack.Host) bool { return bound.Matches(session.host.Name, session.host.Port) })
	request, upload := outgoing(r, session, values)
	scrubber := rules.scrubberFor(values)

	var response *http.Response
	refused := check(r, session, values)
	if refused == nil {
		response, refused = rules.upstream.send(request, session.host)
	}
	if upload != nil && r.ProtoMajor == 1 && !upload.ended.Load() {
		// Otherwise net/http would read the rest of the body before it answers.
		w.Header().Set("Connection", "close")
	}
	scrub := scrubber.start()
	defer scrub.end()
	if refused != nil {
		b.recordUses(values.used, session.host, refused.status)
		refused.reason = scrub.text(refused.reason) // it may quote the host
		refused.send(w)
		return
	}
	defer response.Body.Close()
	b.recordUses(values.used, session.host, response.StatusCode)
	if response.StatusCode == http.StatusSwitchingProtocols {
		relayWebSocket(w, r, response, scrub)
	} else {
		relayResponse(w, response, scrub)
	}
}

func (b *Broker) recordUses(names []string, host pack.Host, status int) {
	for _, name := range names {
		b.record(Use{time.Now(), name, host.String(), status})
	}
}

// check refuses a request that must not be sent.
func check(r *http.Request, session *session, values *substitution) *refusal {
	switch {
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		return refuse(http.StatusBadRequest, "a request to %s needs a path", session.host)
	case !session.isNamedBy(r.Host):
		return refuse(http.StatusMisdirectedRequest, "this connection is to %s, and the Host header names another host", session.host)
	case len(values.bindings) == 0 && session.reach == BoundHosts:
		return notBound(session.host)
	}
	for name, fields := range r.Header {
		for _, field := range fields {
			if !httpguts.ValidHeaderFieldValue(field) {
				return refuse(http.StatusBadRequest, "the header %s cannot carry %s, whose value has a line end or a control character",
					name, strings.Join(values.used, " or "))
			}
		}
	}
	return nil
}

// outgoing returns the request for the host. It takes over the header of r.
func outgoing(r *http.Request, session *session, values *substitution) (*http.Request, *upload) {
	header := r.Header
	webSocket := isWebSocket(header)
	wantsTrailers := httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	dropHopByHop(header)
	if wantsTrailers {
		header.Set("Te", "trailers")
	}
	if webSocket {
		askForWebSocket(header)
	}
	limitEncodings(header)
	// Short ranges of bytes would let a value out piece by piece, and any server may answer
	// with the whole instead. Some APIs count their pages in other units.
	if slices.ContainsFunc(header["Range"], isInBytes) {
		delete(header, "Range")
		delete(header, "If-Range")
	}
	if header["User-Agent"] == nil {
		header["User-Agent"] = nil // or net/http would add its own
	}
	values.inHeader(header)

	request := r.WithContext(r.Context())
	request.RequestURI, request.Close = "", false
	request.URL = &url.URL{
		Scheme: "https", Host: session.authority,
		Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: values.inQuery(r.URL.RawQuery), ForceQuery: r.URL.ForceQuery,
	}
	if r.ContentLength == 0 {
		request.Body = nil
		return request, nil
	}
	body := &upload{body: r.Body}
	request.Body = body
	return request, body
}

func isInBytes(ranges string) bool { return strings.Contains(strings.ToLower(ranges), "bytes") }

// An upload is the body of a request, which passes untouched.
type upload struct {
	body  io.Reader
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	noteRead(n)
	if err == io.EOF {
		u.ended.Store(true)
	}
	return n, err
}

// Close leaves the body to the server, since closing it would wait for the client.
func (u *upload) Close() error { return nil }

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// dropHopByHop removes the fields that describe one connection.
func dropHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

// send returns a response that can be scrubbed. It follows no redirect.
func (u *upstream) send(request *http.Request, host pack.Host) (*http.Response, *refusal) {
	transport := u.http1
	if request.ProtoMajor == 2 {
		transport = u.http2
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, unreachable(host, err)
	}
	delete(response.Header, "Accept-Ranges")
	switch {
	case response.StatusCode == http.StatusSwitchingProtocols:
		err = checkWebSocket(request, response)
	case response.StatusCode == http.StatusPartialContent && isInBytes(response.Header.Get("Content-Range")):
		err = errors.New("a range of bytes")
	default:
		err = decompress(response)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, refuse(http.StatusBadGateway, "%s answered with %v, in which the broker cannot look for secrets", host, err)
	}
	return response, nil
}
