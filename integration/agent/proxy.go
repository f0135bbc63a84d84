package agent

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
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// fixedHosts are those that an agent calls whatever its settings say.
var fixedHosts = []string{"chatgpt.com", "auth.openai.com", "api.anthropic.com", "platform.claude.com"}

// A proxy answers CONNECT for fixedHosts with a loopback server of its own. It forwards nothing.
type proxy struct {
	url, certificateFile string
}

func newProxy(t testing.TB, handler http.Handler) *proxy {
	t.Helper()
	certificate := selfSigned(t)
	file := filepath.Join(t.TempDir(), "model.pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	if err := os.WriteFile(file, encoded, 0o600); err != nil {
		t.Fatal(err)
	}

	secure := httptest.NewUnstartedServer(handler)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	secure.StartTLS()
	t.Cleanup(secure.Close)

	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !slices.Contains(fixedHosts, r.URL.Hostname()) {
			http.Error(w, "the mock does not play this host", http.StatusForbidden)
			return
		}
		tunnel(w, secure.Listener.Addr().String())
	}))
	t.Cleanup(front.Close)
	return &proxy{url: front.URL, certificateFile: file}
}

func (p *proxy) env() []string {
	return []string{
		"HTTPS_PROXY=" + p.url,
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
		Subject:   pkix.Name{CommonName: "mock model"},
		DNSNames:  fixedHosts,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
