package broker

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/proc"
)

func TestAnAuthorityCanVouchOnlyForItsHosts(t *testing.T) {
	for bound, names := range map[string]map[string]bool{
		"a.test, *.wild.test": {"a.test": true, "x.y.wild.test": true, "bank.test": false, "nota.test": false, "192.0.2.1": false, "2001:db8::1": false},
		"192.0.2.1, ::1":      {"192.0.2.1": true, "::1": true, "192.0.2.2": false, "a.test": false},
		"under_score.test":    {"under_score.test": true},
	} {
		issuer := must(newIssuer(must(NewAuthority(hosts(bound)))))
		roots := x509.NewCertPool()
		roots.AddCert(issuer.root)
		for name, want := range names {
			leaf := must(x509.ParseCertificate(must(issuer.serverConfig(name)).Certificates[0].Certificate[0]))
			if _, err := leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots}); (err == nil) != want {
				t.Errorf("a CA for %s, and %s: got %v", bound, name, err)
			}
		}
	}
}

func TestABundleKeepsTheUsersRootsAndNoneOfTheirKeys(t *testing.T) {
	newRoot := func() string { return string(must(NewAuthority(nil)).Certificate) }
	ours, forCurl, forNode, forNPM := newRoot(), newRoot(), newRoot(), newRoot()
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "roots.pem")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("canary")}))
	env := proc.Environment{"CURL_CA_BUNDLE=" + write(key+forCurl), "NODE_EXTRA_CA_CERTS=" + write(strings.TrimSpace(forNode)), "PIP_CERT=/missing"}
	env = env.With("npm_config_cafile", write(forNPM))
	if trusting := WithTrust(env, "bundle", "node"); trusting.Get("npm_config_cafile") != "bundle" || trusting.Get("AWS_CA_BUNDLE") != "" {
		t.Errorf("got %q", trusting)
	}

	bundle := string(Bundle(env, []byte(ours)))
	has(t, bundle, ours, forCurl, forNode, forNPM)
	lacks(t, bundle, "PRIVATE")
	if system, err := os.ReadFile(systemBundles[0]); err == nil {
		has(t, bundle, string(system))
	}
	if got := string(NodeBundle(env, []byte(ours))); got != forNode+ours {
		t.Errorf("Node gets %q", got)
	}
}

func TestNoBoundHostBypassesTheBroker(t *testing.T) {
	bound := hosts("api.corp.test, *.cloud.test, 10.1.2.3, localhost:8443")
	users := "*, .corp.test,corp.test:443,API.corp.test,eu.cloud.test,10.0.0.0/8,192.168.0.0/16,wiki.corp.test,127.0.0.1"
	env := WithProxy(proc.Environment{"no_proxy=" + users, "https_proxy=http://theirs"}, "127.0.0.1:9", "word", bound)
	for name, want := range map[string]string{
		"HTTPS_PROXY": "http://envofs:word@127.0.0.1:9", "HTTP_PROXY": "http://envofs:word@127.0.0.1:9", "NO_PROXY": "127.0.0.1,::1,192.168.0.0/16,wiki.corp.test",
	} {
		if env.Get(name) != want || env.Get(strings.ToLower(name)) != want {
			t.Errorf("want %s=%s in both cases, got %q", name, want, env)
		}
	}
	if again := WithProxy(env, "127.0.0.1:9", "word", bound); !slices.Equal(again, env) {
		t.Errorf("a second call gives %q", again)
	}
}

func TestTheBrokerInheritsOnlyProxiesAndRoots(t *testing.T) {
	got := Inherited(proc.Environment{"ENVO_KEY=k", "https_proxy=http://theirs", "SSL_CERT_FILE=roots.pem"})
	if want := (proc.Environment{"HTTPS_PROXY=http://theirs", "SSL_CERT_FILE=" + must(filepath.Abs("roots.pem"))}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
