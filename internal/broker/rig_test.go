package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

// isolated is set if the tests have a network namespace of their own.
var isolated bool

// patience bounds anything that should not hang. It is no measure of speed.
const patience = time.Minute

// keyA has characters that a URL and JSON escape.
var (
	keyA = Binding{"KEY_A", "sk_live_standInForA0123456789abcdef", `sk_live_Zq8v/N3+xT1b&K7mW5=cR9yH2"dFj`, hosts("a.test, *.wild.test:8443")}
	keyB = Binding{"KEY_B", "standInForB", "pT4sL9wX2eG6uJ8nA3kV7zQ1", hosts("b.test, " + testenv.UntrustedHost + ", " + testenv.ImpostorHost)}
)

func hosts(text string) pack.Hosts { return must(pack.ParseHosts(text)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is a broker with keyA and keyB, in front of made-up hosts. Those echo
// each request, unless routes has a handler for it.
type rig struct {
	t        *testing.T
	broker   *Broker
	internet *testenv.Internet
	routes   *http.ServeMux
	config   Config
	// The addresses of its two listeners.
	anyHost, boundHosts string

	mu   sync.Mutex
	seen []string
	uses []string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	if !isolated {
		testenv.Missing(t, "this user cannot make a network namespace")
	}
	t.Parallel()
	r := &rig{t: t, routes: http.NewServeMux()}
	r.routes.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		_, _ = w.Write(must(httputil.DumpRequest(request, true)))
	})
	r.internet = testenv.NewInternet(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.note(&r.seen, string(must(httputil.DumpRequest(request, false))))
		r.routes.ServeHTTP(w, request)
	}))
	r.broker = New(func(u Use) { r.note(&r.uses, fmt.Sprint(u.Name, " ", u.Host, " ", u.Status)) })
	t.Cleanup(r.broker.Close)
	r.config.Env = Inherited(r.internet.Env())
	r.bind(keyA, keyB)
	r.anyHost = listen(t, func(l net.Listener) error { return r.broker.Serve(l, AnyHost) })
	r.boundHosts = listen(t, func(l net.Listener) error { return r.broker.Serve(l, BoundHosts) })
	return r
}

// listen serves a new port until the test ends.
func listen(t *testing.T, serve func(net.Listener) error) (address string) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	done := make(chan error)
	go func() { done <- serve(l) }()
	t.Cleanup(func() {
		_ = l.Close()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return l.Addr().String()
}

// bind replaces the bindings, and adds an authority for them.
func (r *rig) bind(bindings ...Binding) {
	var all pack.Hosts
	for _, b := range bindings {
		all = all.With(b.Hosts...)
	}
	r.config.Bindings = bindings
	r.config.Authorities = append(r.config.Authorities, must(NewAuthority(all)))
	if err := r.broker.Configure(r.config); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) authority() Authority { return r.config.Authorities[len(r.config.Authorities)-1] }

func (r *rig) note(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, text)
}

// take returns what has been noted since the last call.
func (r *rig) take(list *[]string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := strings.Join(*list, "\n")
	*list = nil
	return text
}

func (r *rig) received() string { return r.take(&r.seen) }

func (r *rig) wantUses(want ...string) {
	r.t.Helper()
	if got := r.take(&r.uses); got != strings.Join(want, "\n") {
		r.t.Errorf("got the uses %q, want %q", got, want)
	}
}

// A client is a command that was started with the latest authority.
type client struct {
	t *testing.T
	*http.Transport
	proxy *url.URL
}

func (r *rig) client(proxyAddress string, major int) *client {
	roots := x509.NewCertPool()
	roots.AddCert(r.internet.Root)
	roots.AppendCertsFromPEM(r.authority().Certificate)
	proxy := must(url.Parse(WithProxy(nil, proxyAddress, r.authority().Password, nil).Get("https_proxy")))
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: major == 2, DisableCompression: true,
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &client{r.t, transport, proxy}
}

// inBothProtocols runs a test with a client of HTTP/1.1, and with one of HTTP/2.
func inBothProtocols(t *testing.T, test func(*testing.T, *rig, *client)) {
	t.Parallel()
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			r := newRig(t)
			test(t, r, r.client(r.anyHost, major))
		})
	}
}

// request takes a header as names and values in turn.
func (c *client) request(method, target string, body io.Reader, header ...string) *http.Request {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c.t.Cleanup(cancel)
	request := must(http.NewRequestWithContext(ctx, method, target, body))
	for field := range slices.Chunk(header, 2) {
		request.Header.Add(field[0], field[1])
	}
	request.Host = request.Header.Get("Host")
	return request
}

func (c *client) open(request *http.Request) *http.Response {
	c.t.Helper()
	response, err := c.RoundTrip(request)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

type answer struct {
	*http.Response
	text string
}

func (c *client) do(request *http.Request) answer {
	c.t.Helper()
	response := c.open(request)
	body, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return answer{response, string(body)}
}

func (c *client) get(target string, header ...string) answer {
	c.t.Helper()
	return c.do(c.request(http.MethodGet, target, nil, header...))
}

// failure returns the error of a request that gets no response.
func (c *client) failure(target string) string {
	c.t.Helper()
	_, err := c.RoundTrip(c.request(http.MethodGet, target, nil))
	if err == nil {
		c.t.Fatalf("%s was reached", target)
	}
	return err.Error()
}

// connect returns a tunnel to address.
func (c *client) connect(address string) net.Conn {
	conn := must(askForTunnel(context.Background(), must(net.Dial("tcp", c.proxy.Host)), address, c.proxy.User))
	_ = conn.SetDeadline(time.Now().Add(patience))
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// dial returns a connection to a host, for requests that net/http would not send.
func (c *client) dial(name string) *tls.Conn {
	return tls.Client(c.connect(name+":443"), &tls.Config{ServerName: name, RootCAs: c.TLSClientConfig.RootCAs})
}

// ask sends a request as it is written.
func ask(conn net.Conn, text string) answer {
	_, _ = io.WriteString(conn, text) // a refusal may come before the end
	response := must(http.ReadResponse(bufio.NewReader(conn), nil))
	body, _ := io.ReadAll(response.Body)
	return answer{response, string(body)}
}

func (a answer) want(t *testing.T, status int, texts ...string) {
	t.Helper()
	if a.StatusCode != status {
		t.Errorf("got %s, want %d: %s", a.Status, status, a.text)
	}
	has(t, a.text, texts...)
	hidesValues(t, fmt.Sprint(a.Header, a.text, a.Trailer))
}

func has(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in %.2000q", text, got)
		}
	}
}

func lacks(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(got, text) {
			t.Errorf("want no %q in %.2000q", text, got)
		}
	}
}

// hidesValues looks for stretches of the values that no escaping changes.
func hidesValues(t *testing.T, got string) {
	t.Helper()
	lacks(t, strings.ToLower(got), "cr9yh2", "k7mw5", strings.ToLower(keyB.Value[8:]))
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func wantNext(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %.200q (%v), want %.200q", got, err, want)
	}
}
