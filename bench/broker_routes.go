package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/envofs/envofs/internal/proc"
)

const (
	serviceHost = "api.bench.test"
	serviceKey  = "sk_live_Zq8vN3xT1bK7mW5cR9yH2dFj"
)

// A service is an HTTPS API that wants serviceKey. Its certificate is its own
// root, and iron-proxy's CA as well.
type service struct{ rootFile, keyFile string }

func (l *lab) startService() service {
	dir := l.newDir()
	s := service{dir + "/root.pem", dir + "/key.pem"}
	key := must(ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader))
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, DNSNames: []string{serviceHost}, NotAfter: time.Now().AddDate(0, 1, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	for path, block := range map[string]*pem.Block{
		s.rootFile: {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(cryptorand.Reader, root, root, key.Public(), key))},
		s.keyFile:  {Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))},
	} {
		check(os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	}

	mebibyte := map[string][]byte{"text": prose(rand.New(rand.NewPCG(2, 2)), 1<<20)[:1<<20], "binary": make([]byte, 1<<20)}
	must(rand.NewChaCha8([32]byte{}).Read(mebibyte["binary"]))
	routes := http.NewServeMux()
	routes.HandleFunc("/small", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":"cus_0123456789","object":"customer","balance":0,"currency":"eur","name":"A. Customer"}`)
	})
	routes.HandleFunc("/large/{kind}/{size}", func(w http.ResponseWriter, r *http.Request) {
		size := must(strconv.Atoi(r.PathValue("size")))
		w.Header().Set("Content-Length", strconv.Itoa(size<<20))
		for range size {
			_, _ = w.Write(mebibyte[r.PathValue("kind")]) // the client counts
		}
	})
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+serviceKey {
			http.Error(w, "wrong key", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})}
	listener := must(net.Listen("tcp", "127.0.0.1:443"))
	go func() { check(server.ServeTLS(listener, s.rootFile, s.keyFile)) }()
	return s
}

// A route is one way to the service.
type route struct {
	proxy *url.URL
	pid   int // of the proxy
	roots *x509.CertPool
	key   string // what clients send
	http2 bool
}

func rootsIn(path string) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(path)))
	return roots
}

func (r *route) newClient() *http.Transport {
	return &http.Transport{Proxy: http.ProxyURL(r.proxy), TLSClientConfig: &tls.Config{RootCAs: r.roots}, ForceAttemptHTTP2: r.http2}
}

func (s service) direct() *route { return &route{roots: rootsIn(s.rootFile), key: serviceKey} }

// startBroker returns the route of a command under `envofs run`.
func (l *lab) startBroker() (r *route, stop func()) {
	command, stop := l.startAgent("/", []string{"envofs", "run", "bench/bound", "--no-mask", "--"})
	env := proc.Environment(command.env)
	r = &route{proxy: must(url.Parse(env.Get("HTTPS_PROXY"))), roots: rootsIn(env.Get("SSL_CERT_FILE")), key: env.Get("KEY")}
	client := r.newClient()
	defer client.CloseIdleConnections()
	r.get(client, "/small") // the first request starts the broker
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if cmdline, _ := os.ReadFile(path); bytes.Contains(cmdline, []byte("\x00_broker")) {
			r.pid = max(r.pid, must(strconv.Atoi(filepath.Base(filepath.Dir(path)))))
		}
	}
	return r, stop
}

// ironConfig has iron-proxy do the broker's job and no more. It logs no request, which is in its favour.
const ironConfig = `
dns: {enabled: false}
log: {level: error}
metrics: {listen: "127.0.0.1:0"}
tls: {ca_cert: %q, ca_key: %q}
proxy: {http_listen: "127.0.0.1:0", https_listen: "127.0.0.1:0", tunnel_listen: %q, upstream_deny_cidrs: []}
transforms:
  - name: secrets
    config:
      secrets:
        - source: {type: env, var: KEY}
          replace: {proxy_value: %q, match_headers: [Authorization]}
          rules: [{host: %q}]
`

// startIronProxy returns no route if IRON_PROXY_BIN is not set.
func (l *lab) startIronProxy(s service) (r *route, stop func()) {
	program := os.Getenv("IRON_PROXY_BIN")
	if program == "" {
		return nil, func() {}
	}
	const address, standIn = "127.0.0.1:8080", "stand-in-0123456789"
	config := filepath.Join(filepath.Dir(s.rootFile), "iron.yaml")
	check(os.WriteFile(config, fmt.Appendf(nil, ironConfig, s.rootFile, s.keyFile, address, standIn, serviceHost), 0o600))
	cmd := l.command("/", program, "-config", config)
	check(cmd.Start())
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			check(conn.Close())
			break
		}
		if time.Since(start) > time.Minute {
			log.Panicf("%s does not listen: %v", program, err)
		}
	}
	r = &route{proxy: &url.URL{Scheme: "http", Host: address}, pid: cmd.Process.Pid, roots: rootsIn(s.rootFile), key: standIn}
	return r, func() {
		check(cmd.Process.Kill())
		_ = cmd.Wait() // it says that it was killed
	}
}
