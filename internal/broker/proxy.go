package broker

import (
	"context"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/envofs/envofs/pack"
)

// maxHeaderBytes is more than common servers accept.
const maxHeaderBytes = 64 << 10

const idleTimeout = 15 * time.Minute

// A router decides what becomes of the requests to a proxy.
type router interface {
	admits(password string) bool
	// connect prepares the answer to a CONNECT. The function that it returns takes over the client.
	connect(ctx context.Context, password string, host pack.Host) (func(client net.Conn), *refusal)
	// plain returns the way on for a request that has an http:// URL.
	plain(r *http.Request, host pack.Host) (http.RoundTripper, *refusal)
}

func newServer(life context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return life },
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       silence(),
		// These end only a connection on which a client says nothing.
		ReadHeaderTimeout: connectTimeout,
		IdleTimeout:       idleTimeout,

		DisableGeneralOptionsHandler: true,
	}
}

// silence is for net/http's logs, which may quote a value.
func silence() *log.Logger { return log.New(io.Discard, "", 0) }

// serveProxy speaks the protocol of an HTTP proxy on l.
func serveProxy(life context.Context, l net.Listener, routes router) error {
	server := newServer(life, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			serveConnect(w, r, routes)
		} else {
			servePlain(w, r, routes)
		}
	}))
	return serveUntil(life, server, l)
}

// admit returns the password of a request, and the host that it is for.
func admit(r *http.Request, routes router) (password string, host pack.Host, refused *refusal) {
	credentials, _ := decodeBasic(r.Header.Get("Proxy-Authorization"))
	_, password, _ = strings.Cut(credentials, ":")
	if !routes.admits(password) {
		return "", host, refuse(http.StatusProxyAuthRequired, "this proxy needs the password in the HTTPS_PROXY that envofs gives to its commands")
	}
	address := r.URL.Host
	if r.Method != http.MethodConnect {
		if r.URL.Scheme != "http" {
			return "", host, refuse(http.StatusBadRequest, "this client does not ask its proxy for HTTPS with CONNECT, as the broker needs")
		}
		if r.URL.Port() == "" {
			address = net.JoinHostPort(r.URL.Hostname(), "80")
		}
	}
	host, err := pack.ParseHost(address)
	if err != nil || host.Wildcard {
		return "", host, refuse(http.StatusBadRequest, "the request is for no valid host and port")
	}
	return password, host, nil
}

func samePassword(given, right string) bool {
	return right != "" && subtle.ConstantTimeCompare([]byte(given), []byte(right)) == 1
}

// decodeBasic returns the "user:password" of a header's value.
func decodeBasic(value string) (credentials string, ok bool) {
	scheme, token, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(token, " ="))
	return string(decoded), err == nil
}

func serveConnect(w http.ResponseWriter, r *http.Request, routes router) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	var takeOver func(net.Conn)
	password, host, refused := admit(r, routes)
	if refused == nil {
		takeOver, refused = routes.connect(r.Context(), password, host)
	}
	if refused != nil {
		refused.writeTo(client)
		hangUp(client)
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // takeOver finds out if the client has left
	// Returning frees the server's buffers, which an idle tunnel would keep.
	go takeOver(withUnread(client, buffered.Reader))
}

// hangUp closes conn once the client has had time to read. Closing with unread
// input would reset the connection, and lose the answer.
func hangUp(conn net.Conn) {
	closeWrite(conn)
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.CopyN(io.Discard, conn, maxHeaderBytes)
	_ = conn.Close()
}

func servePlain(w http.ResponseWriter, r *http.Request, routes router) {
	var transport http.RoundTripper
	_, host, refused := admit(r, routes)
	if refused == nil {
		transport, refused = routes.plain(r, host)
	}
	if refused != nil {
		refused.send(w)
		return
	}
	relay := httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      silence(),
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { unreachable(host, err).send(w) },
		Rewrite: func(p *httputil.ProxyRequest) { // puts back what a reverse proxy takes out
			p.Out.URL.RawQuery = r.URL.RawQuery
			for name, values := range r.Header {
				if name == "Forwarded" || strings.HasPrefix(name, "X-Forwarded-") {
					p.Out.Header[name] = values
				}
			}
		},
	}
	relay.ServeHTTP(w, r)
}
