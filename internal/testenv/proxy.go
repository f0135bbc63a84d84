package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// providerHosts are those that agents and envofs call whatever their settings say.
var providerHosts = []string{"chatgpt.com", "auth.openai.com", "api.openai.com", "api.anthropic.com", "platform.claude.com"}

// A Proxy plays the model providers' own hosts, on loopback. It forwards nothing.
type Proxy struct {
	URL string

	certificate     tls.Certificate
	certificateFile string
}

// NewProxy starts a proxy that gives every HTTPS request to handler, and stops with the test.
func NewProxy(t testing.TB, handler http.Handler) *Proxy {
	t.Helper()
	certificate := selfSigned(t)
	// Unlike t.TempDir, this is open to the other users that a test acts as.
	file := filepath.Join(os.TempDir(), "envofs-proxy-"+rand.Text()+".pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	if err := os.WriteFile(file, encoded, 0o644); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(file) })

	secure := httptest.NewUnstartedServer(handler)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	secure.StartTLS()
	t.Cleanup(secure.Close)

	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !slices.Contains(providerHosts, r.URL.Hostname()) {
			http.Error(w, "the mock does not play this host", http.StatusForbidden)
			return
		}
		tunnel(w, secure.Listener.Addr().String())
	}))
	t.Cleanup(front.Close)
	return &Proxy{URL: front.URL, certificate: certificate, certificateFile: file}
}

// Transport sends this process's requests through the proxy.
func (p *Proxy) Transport() *http.Transport {
	trusted := x509.NewCertPool()
	trusted.AddCert(p.certificate.Leaf)
	return &http.Transport{
		Proxy:           func(*http.Request) (*url.URL, error) { return url.Parse(p.URL) },
		TLSClientConfig: &tls.Config{RootCAs: trusted, MinVersion: tls.VersionTLS12},
	}
}

// Env returns the variables that send another program's requests through the proxy.
func (p *Proxy) Env() []string {
	return []string{
		"HTTPS_PROXY=" + p.URL,
		"NO_PROXY=127.0.0.1,localhost",
		"NODE_EXTRA_CA_CERTS=" + p.certificateFile,
		"SSL_CERT_FILE=" + p.certificateFile,
	}
}

// tunnel joins the client's connection to address until the server hangs up.
func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = server.Close()
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
	_ = client.Close()
}

func selfSigned(t testing.TB) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "mock provider"},
		DNSNames:  providerHosts,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
