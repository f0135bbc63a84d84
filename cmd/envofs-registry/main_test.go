package main

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

var ref = pack.Ref{Project: "acme", Environment: "prod"}

// The tests run their own binary as envofs-registry.
func TestMain(m *testing.M) {
	if os.Getenv("BE_ENVOFS_REGISTRY") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func program(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "BE_ENVOFS_REGISTRY=1")
	return cmd
}

// output runs a command that must succeed.
func output(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := program(t, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// background starts a command for the rest of the test, and returns a function
// that reads what it has logged.
func background(t *testing.T, cmd *exec.Cmd) (log func() string) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	log = func() string {
		text, _ := os.ReadFile(file.Name())
		return string(text)
	}
	cmd.Stderr = file
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if text := log(); t.Failed() {
			t.Log(text[max(0, len(text)-3000):])
		}
	})
	return log
}

type replica struct {
	*exec.Cmd
	url string
	log func() string
}

func startReplica(t *testing.T, args ...string) *replica {
	t.Helper()
	r := &replica{Cmd: program(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)}
	r.log = background(t, r.Cmd)
	eventually(t, "the server", func() bool { return strings.Contains(r.log(), "\n") })
	var listening struct{ URL string }
	if err := json.NewDecoder(strings.NewReader(r.log())).Decode(&listening); err != nil {
		t.Fatal(err)
	}
	r.url = listening.URL
	return r
}

func (r *replica) client(t *testing.T, secret string) *registry.Client {
	t.Helper()
	c, err := registry.New(registry.Settings{URL: r.url, Token: secret})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestATokenIsCreatedListedUsedAndRevoked(t *testing.T) {
	testenv.Home(t)
	secret := output(t, "token", "create", "ci", "--scope", "push", "--only", "acme", "--expires", "2d")
	c := startReplica(t).client(t, secret)
	if who, err := c.Whoami(t.Context()); err != nil || who.Name != "ci" || who.Scope != "push" || who.Only != "acme" {
		t.Errorf("whoami: %+v, %v", who, err)
	}
	var list []server.Token
	if err := json.Unmarshal([]byte(output(t, "token", "list", "--json")), &list); err != nil || len(list) != 1 {
		t.Fatalf("got %v, %v", list, err)
	}
	if life := list[0].ExpiresAt.Sub(list[0].CreatedAt).Round(time.Hour); life != 48*time.Hour || !strings.HasPrefix(secret, "envo_") {
		t.Errorf("the token %s lasts %s", secret, life)
	}
	if table := output(t, "token", "list"); !strings.Contains(table, list[0].ID) || strings.Contains(table, secret) {
		t.Errorf("listed %s", table)
	}
	output(t, "token", "revoke", list[0].ID)
	eventually(t, "the revocation", func() bool {
		_, err := c.Whoami(t.Context())
		return errors.Is(err, registry.ErrRefused)
	})
}

func TestBadArgumentsAreExplainedAndCreateNothing(t *testing.T) {
	home := testenv.Home(t)
	for args, want := range map[string]struct {
		status int
		text   string
	}{
		"token":                                 {2, "token create"},
		"token create":                          {2, "NAME"},
		"token create ci --scope write":         {2, "pull, push or admin"},
		"token create ci --only=":               {2, "--only is empty"},
		"token create ci --only a/b/c":          {2, "PROJECT/ENVIRONMENT"},
		"token create ci --expires 0d":          {2, "30d"},
		"token list":                            {1, "cannot open the store"},
		"token list --store s3://me:CANARY@b":   {1, "AWS_ACCESS_KEY_ID"},
		"token create ci --store gs://bucket":   {1, "s3://BUCKET"},
		"serve --max-size 3GiB":                 {2, "2GiB"},
		"serve --rate 0":                        {2, "--rate"},
		"serve --tls-cert c.pem":                {2, "--tls-key"},
		"serve --listen :0":                     {2, "--allow-http"},
		"serve --tls-cert none --tls-key none2": {1, "TLS certificate"},
	} {
		cmd := program(t, strings.Fields(args)...)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != want.status || !strings.Contains(string(out), want.text) || strings.Contains(string(out), "CANARY") {
			t.Errorf("%s: %v\n%s", args, cmd.ProcessState, out)
		}
	}
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("made %v", made)
	}
}

func TestServesHTTPSWithTheGivenCertificate(t *testing.T) {
	home := testenv.Home(t)
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	both := filepath.Join(home, "tls.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(both, text, 0o600); err != nil {
		t.Fatal(err)
	}
	r := startReplica(t, "--tls-cert", both, "--tls-key", both)
	response, err := lender.Client().Get(r.url + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS == nil {
		t.Errorf("got %s", response.Status)
	}
	_, err = r.client(t, "").Whoami(t.Context())
	if !strings.Contains(message.HintOf(err), "SSL_CERT_FILE") {
		t.Errorf("a client that does not trust the certificate got %v", err)
	}
}

func TestSIGTERMLetsAPushFinish(t *testing.T) {
	testenv.Home(t)
	secret := output(t, "token", "create", "ci", "--scope", "push")
	r := startReplica(t)
	body, rest := io.Pipe()
	reading := make(chan struct{})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(reading) }})
	request, _ := http.NewRequestWithContext(ctx, http.MethodPut, r.url+"/v1/packs/acme/prod", body)
	request.Header = http.Header{"Authorization": {"Bearer " + secret}, "Expect": {"100-continue"}}
	status := make(chan string, 1)
	go func() {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			status <- err.Error()
			return
		}
		defer response.Body.Close()
		status <- response.Status
	}()
	<-reading
	_ = r.Process.Signal(syscall.SIGTERM)
	eventually(t, "the signal", func() bool { return strings.Contains(r.log(), "stopping") })
	_, _ = io.WriteString(rest, "bundle")
	_ = rest.Close()
	if got, err := <-status, r.Wait(); got != "200 OK" || err != nil {
		t.Errorf("the push got %s, and the server ended with %v", got, err)
	}
}
