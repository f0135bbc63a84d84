package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Two hosts of an Internet have certificates that no client should accept.
const (
	UntrustedHost = "untrusted.test" // signs its own
	ImpostorHost  = "impostor.test"  // has that of another host
)

// An Internet plays every host below .test, on any port, behind a proxy on
// loopback such as a company has. Nothing else can be reached through it.
type Internet struct {
	// ProxyURL includes the password that the proxy demands.
	ProxyURL string
	// RootFile holds Root, which signs the hosts' certificates. Any user can read it.
	RootFile string
	Root     *x509.Certificate

	key *ecdsa.PrivateKey
}

// NewInternet starts one that gives every request to handler, in HTTP/1.1,
// HTTP/2 or plain HTTP, and stops with the test.
func NewInternet(t testing.TB, handler http.Handler) *Internet {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	n := &Internet{key: key, RootFile: filepath.Join(os.TempDir(), "envofs-root-"+rand.Text()+".pem")}
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "mock root"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	if n.Root, err = n.sign(root, root); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(n.RootFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.Root.Raw}), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(n.RootFile) })

	secure := httptest.NewUnstartedServer(handler)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{GetCertificate: n.certificate, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	secure.StartTLS()
	t.Cleanup(func() {
		secure.CloseClientConnections()
		secure.Close()
	})

	const credentials = "employee:badge"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)):
			w.Header().Set("Proxy-Authenticate", `Basic realm="mock"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
		case !strings.HasSuffix(r.URL.Hostname(), ".test"):
			http.Error(w, "the mock does not play this host", http.StatusForbidden)
		case r.Method == http.MethodConnect:
			tunnel(w, secure.Listener.Addr().String())
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	n.ProxyURL = "http://" + credentials + "@" + proxy.Listener.Addr().String()
	return n
}

// Env returns the variables of a user whose programs can reach these hosts.
func (n *Internet) Env() []string {
	return []string{
		"HTTPS_PROXY=" + n.ProxyURL, "HTTP_PROXY=" + n.ProxyURL, "NO_PROXY=127.0.0.1,localhost",
		"SSL_CERT_FILE=" + n.RootFile, "NODE_EXTRA_CA_CERTS=" + n.RootFile,
	}
}

func (n *Internet) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "mock host"}, DNSNames: []string{hello.ServerName}}
	signer := n.Root
	switch hello.ServerName {
	case UntrustedHost:
		signer = template
	case ImpostorHost:
		template.DNSNames = []string{"someone-else.test"}
	}
	leaf, err := n.sign(template, signer)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: n.key}, nil
}

func (n *Internet) sign(template, signer *x509.Certificate) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, signer, n.key.Public(), n.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
