package broker

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/envofs/envofs/internal/proc"
)

// connectTimeout bounds making a connection. Nothing bounds the wait for an
// answer, since a model may think for many minutes.
const connectTimeout = time.Minute

// An upstream reaches hosts as the user's own programs would.
type upstream struct {
	env      proc.Environment
	proxyFor func(*url.URL) (*url.URL, error)
	roots    func() *x509.CertPool

	// A request goes on in the protocol that it came in, if the host has that.
	http1, http2 *http.Transport
	plain        *http.Transport // for http:// URLs
}

func newUpstream(env proc.Environment) *upstream {
	all := eitherCase(env, "ALL_PROXY")
	proxies := httpproxy.Config{
		HTTPSProxy: cmp.Or(eitherCase(env, "HTTPS_PROXY"), all),
		HTTPProxy:  cmp.Or(eitherCase(env, "HTTP_PROXY"), all),
		NoProxy:    eitherCase(env, "NO_PROXY"),
	}
	u := &upstream{env: env, proxyFor: proxies.ProxyFunc()}
	u.roots = sync.OnceValue(u.loadRoots)
	u.http1, u.http2, u.plain = u.newTransport("http/1.1"), u.newTransport("h2", "http/1.1"), u.newTransport()
	u.http2.ForceAttemptHTTP2 = true
	u.plain.Proxy = func(r *http.Request) (*url.URL, error) { return u.proxyFor(r.URL) }
	u.plain.DialTLSContext = func(ctx context.Context, _, address string) (net.Conn, error) { // of an https:// proxy
		conn, err := dialDirectly(ctx, address)
		if err != nil {
			return nil, err
		}
		return u.secure(ctx, conn, address, nil)
	}
	return u
}

func (u *upstream) newTransport(protocols ...string) *http.Transport {
	return &http.Transport{
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := u.dial(ctx, address)
			if err != nil {
				return nil, err
			}
			return u.secure(ctx, &readingAhead{Conn: conn}, address, protocols)
		},
		DisableCompression:     true,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		// One connection carries many requests, and must not be trusted after the network has changed.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Minute},
	}
}

func (u *upstream) loadRoots() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool() // each host then fails with its own error
	}
	roots.AppendCertsFromPEM(usersRoots(u.env))
	for _, dir := range filepath.SplitList(u.env.Get(directoryVariable)) {
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		roots.AppendCertsFromPEM(certificatesIn(files...))
	}
	return roots
}

func (u *upstream) closeIdle() {
	u.http1.CloseIdleConnections()
	u.http2.CloseIdleConnections()
	u.plain.CloseIdleConnections()
}

// secure starts TLS on conn, and verifies that the other end is address. It closes conn if it fails.
func (u *upstream) secure(ctx context.Context, conn net.Conn, address string, protocols []string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	name, _, _ := net.SplitHostPort(address)
	secured := tls.Client(conn, &tls.Config{ServerName: name, RootCAs: u.roots(), NextProtos: protocols, MinVersion: tls.VersionTLS12})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func dialDirectly(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	return dialer.DialContext(ctx, "tcp", address)
}

// dial connects to address, through the user's proxy if that is the way there.
func (u *upstream) dial(ctx context.Context, address string) (net.Conn, error) {
	via, err := u.proxyFor(&url.URL{Scheme: "https", Host: address})
	if err != nil {
		return nil, err
	}
	if via == nil {
		return dialDirectly(ctx, address)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := u.dialThrough(ctx, via, address)
	if err != nil {
		return nil, fmt.Errorf("your proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

func (u *upstream) dialThrough(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	if via.Scheme != "http" && via.Scheme != "https" {
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	proxyAddress := net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), via.Scheme))
	conn, err := dialDirectly(ctx, proxyAddress)
	if err == nil && via.Scheme == "https" {
		conn, err = u.secure(ctx, conn, proxyAddress, nil)
	}
	if err != nil {
		return nil, err
	}
	return askForTunnel(ctx, conn, address, via.User)
}

// askForTunnel has the proxy at the other end of conn connect it to address. It closes conn if it fails.
func askForTunnel(ctx context.Context, conn net.Conn, address string, user *url.Userinfo) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{"User-Agent": nil}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	_ = request.Write(conn) // reading says better what went wrong
	answers := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(answers, request)
	if err == nil && response.StatusCode/100 != 2 {
		err = &refusal{response.StatusCode, response.Status}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return withUnread(conn, answers), nil
}
