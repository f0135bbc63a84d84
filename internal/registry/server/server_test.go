package server_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
)

var roomy = server.Limits{MaxSize: 1 << 20, Rate: 1e6}

type replica struct {
	*httptest.Server
	t      *testing.T
	dir    string
	tokens *server.Tokens
	log    bytes.Buffer // read it after Close
	admin  string
}

func start(t *testing.T, dir string, limits server.Limits) *replica {
	t.Helper()
	store, err := bucket.Init(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	r := &replica{t: t, dir: dir, tokens: server.NewTokens(store)}
	r.Server = httptest.NewServer(server.New(store, limits, slog.New(slog.NewJSONHandler(&r.log, nil))).Handler)
	t.Cleanup(r.Close)
	r.admin, _ = r.mint(server.Admin, "", time.Hour)
	return r
}

func (r *replica) mint(scope server.Scope, only string, life time.Duration) (secret, id string) {
	r.t.Helper()
	token := server.Token{Name: "test", Scope: scope, Only: only, ExpiresAt: time.Now().Add(life)}
	secret, err := r.tokens.Create(r.t.Context(), &token)
	if err != nil {
		r.t.Fatal(err)
	}
	return secret, token.ID
}

func (r *replica) revoke(id string) {
	r.t.Helper()
	if _, err := r.tokens.Revoke(r.t.Context(), id); err != nil {
		r.t.Fatal(err)
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// do sends "METHOD /path". The header is pairs of name and value.
func (r *replica) do(secret, line string, body io.Reader, header ...string) answer {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.URL+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := r.Client().Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func (r *replica) push(ref, bundle string) answer {
	r.t.Helper()
	return r.do(r.admin, "PUT /v1/packs/"+ref, strings.NewReader(bundle))
}

func (r *replica) pull(ref string, header ...string) answer {
	r.t.Helper()
	return r.do(r.admin, "GET /v1/packs/"+ref+"/latest", nil, header...)
}

// files returns the content of each file below a directory of the store.
func (r *replica) files(below string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(filepath.Join(r.dir, below), func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil {
			files[path] = string(content)
		}
		return nil
	})
	return files
}

func TestEachTokenAgainstEachEndpointAndRef(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	refs := []string{"acme/prod", "acme/prod2", "acme2/prod", "prod/acme"}
	for _, ref := range refs {
		r.push(ref, "CANARY")
	}
	mint := func(scope server.Scope, only string) string {
		secret, _ := r.mint(scope, only, time.Hour)
		return secret
	}
	expired, _ := r.mint(server.Admin, "", -time.Second)
	revoked, id := r.mint(server.Admin, "", time.Hour)
	r.revoke(id)

	const all, none, nobody = "200 200 200 200", "403 403 403 403", "401 401 401 401"
	const project, environment = "200 200 403 403", "200 403 403 403"
	for name, want := range map[string]struct {
		secret        string
		whoami        int
		pulls, pushes string
	}{
		"pull":               {mint(server.Pull, ""), 200, all, none},
		"pull, project":      {mint(server.Pull, "acme"), 200, project, none},
		"pull, environment":  {mint(server.Pull, "acme/prod"), 200, environment, none},
		"push":               {mint(server.Push, ""), 200, all, all},
		"push, project":      {mint(server.Push, "acme"), 200, project, project},
		"push, environment":  {mint(server.Push, "acme/prod"), 200, environment, environment},
		"admin":              {mint(server.Admin, ""), 200, all, all},
		"admin, project":     {mint(server.Admin, "acme"), 200, project, project},
		"admin, environment": {mint(server.Admin, "acme/prod"), 200, environment, environment},
		"expired":            {expired, 401, nobody, nobody},
		"revoked":            {revoked, 401, nobody, nobody},
		"absent":             {"", 401, nobody, nobody},
		"never minted":       {"envo_" + strings.Repeat("0", 64), 401, nobody, nobody},
		"malformed":          {"../envofs-registry.json", 401, nobody, nobody},
	} {
		var pulls, pushes []string
		for _, ref := range refs {
			before := r.pull(ref).header.Get("ETag")
			pull := r.do(want.secret, "GET /v1/packs/"+ref+"/latest", nil)
			poll := r.do(want.secret, "GET /v1/packs/"+ref+"/latest", nil, "If-None-Match", before)
			push := r.do(want.secret, "PUT /v1/packs/"+ref, strings.NewReader("CANARY"))
			pulls, pushes = append(pulls, fmt.Sprint(pull.status)), append(pushes, fmt.Sprint(push.status))
			if allowed := pull.status == 200; allowed != (pull.body == "CANARY") || allowed != (poll.status == 304) {
				t.Errorf("%s on %s: a pull got %v, and a poll %d", name, ref, pull, poll.status)
			}
			if changed := r.pull(ref).header.Get("ETag") != before; changed != (push.status == 200) {
				t.Errorf("%s on %s: a push got %d, and changed=%v", name, ref, push.status, changed)
			}
		}
		whoami := r.do(want.secret, "GET /v1/whoami", nil).status
		if whoami != want.whoami || strings.Join(pulls, " ") != want.pulls || strings.Join(pushes, " ") != want.pushes {
			t.Errorf("%s: whoami %d, pulls %v, pushes %v", name, whoami, pulls, pushes)
		}
	}
}

func TestRevocationReachesARunningReplica(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	secret, id := r.mint(server.Pull, "", time.Hour)
	before := r.do(secret, "GET /v1/whoami", nil).status
	r.revoke(id)
	time.Sleep(2100 * time.Millisecond)
	if after := r.do(secret, "GET /v1/whoami", nil).status; before != 200 || after != 401 {
		t.Errorf("got %d, then %d", before, after)
	}
}

func TestReplicasShareVersionsAndETags(t *testing.T) {
	dir := t.TempDir()
	a, b := start(t, dir, roomy), start(t, dir, roomy)
	// The last three mean something to gocloud's escaping.
	for _, ref := range []string{"acme/prod", "a../b..", "a/__0x2f__", "a.attrs/b.attrs"} {
		if got := b.pull(ref); got.status != 404 {
			t.Errorf("%s before a push: %v", ref, got)
		}
		etag := ""
		for n := 1; n <= 11; n++ {
			want := fmt.Sprintf(`{"ref":%q,"version":%d}`+"\n", ref, n)
			if got := a.push(ref, fmt.Sprint("bundle ", n)); got.body != want {
				t.Fatalf("got %v, want %s", got, want)
			}
			got := b.pull(ref, "If-None-Match", etag)
			if etag = got.header.Get("ETag"); got.body != fmt.Sprint("bundle ", n) {
				t.Fatalf("%s after push %d: %v", ref, n, got)
			}
			a, b = b, a
		}
		if got := start(t, dir, roomy).pull(ref, "If-None-Match", `"other", W/`+etag); got.status != 304 || got.body != "" {
			t.Errorf("a poll of %s on a new replica: %v", ref, got)
		}
	}
}

func TestNumbersGoOnAfterOldVersionsAreDeleted(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	r.push("acme/prod", "one")
	r.push("acme/prod", "two")
	if err := os.Remove(filepath.Join(r.dir, "packs/acme/prod/versions/1")); err != nil {
		t.Fatal(err)
	}
	if got := start(t, r.dir, roomy).push("acme/prod", "three"); !strings.Contains(got.body, `"version":3`) {
		t.Errorf("got %v", got)
	}
}

func TestABadPushStoresNothing(t *testing.T) {
	r := start(t, t.TempDir(), server.Limits{MaxSize: 10, Rate: 1e6})
	unknownLength := io.MultiReader(strings.NewReader("12345678901"))
	for name, test := range map[string]struct{ got, want int }{
		"too large":          {r.push("acme/prod", "12345678901").status, 413},
		"too large, chunked": {r.do(r.admin, "PUT /v1/packs/acme/prod", unknownLength).status, 413},
		"empty":              {r.push("acme/prod", "").status, 400},
		"dots":               {r.push("%2e%2e/tokens", "x").status, 400},
		"slash":              {r.push("acme/a%2fb", "x").status, 400},
		"long":               {r.push("acme/"+strings.Repeat("x", 256), "x").status, 400},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %d, want %d", name, test.got, test.want)
		}
	}

	conn, err := net.Dial("tcp", r.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "PUT /v1/packs/acme/prod HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 9\r\n\r\nhalf", r.admin)
	_ = conn.(*net.TCPConn).CloseWrite()
	if response, _ := io.ReadAll(conn); !bytes.HasPrefix(response, []byte("HTTP/1.1 400")) {
		t.Errorf("half a bundle got %s", response)
	}
	if len(r.files("packs"))+len(r.files("uploads")) > 0 {
		t.Errorf("the store holds %v", r.files(""))
	}
	if got := r.push("acme/prod", "1234567890"); got.status != 200 {
		t.Errorf("a bundle at the limit got %v", got)
	}
}

func TestRateLimitIsPerToken(t *testing.T) {
	r := start(t, t.TempDir(), server.Limits{MaxSize: 10, Rate: 0.01})
	other, _ := r.mint(server.Pull, "", time.Hour)
	first, second := r.do(r.admin, "GET /v1/whoami", nil), r.do(r.admin, "GET /v1/whoami", nil)
	if first.status != 200 || second.status != 429 || second.header.Get("Retry-After") != "100" {
		t.Errorf("got %v, then %v", first, second)
	}
	if got := r.do(other, "GET /v1/whoami", nil); got.status != 200 {
		t.Errorf("another token got %v", got)
	}
}

func TestSecretsReachNeitherTheLogNorTheStore(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	r.push("acme/prod", "bundle")
	r.do("", "GET /v1/whoami?token="+r.admin, nil)
	r.do(r.admin+"x", "GET /v1/whoami", nil)
	r.Close()
	written := r.log.String() + fmt.Sprint(r.files(""))
	if strings.Contains(written, strings.TrimPrefix(r.admin, "envo_")) || strings.Count(r.log.String(), `"status"`) != 3 {
		t.Errorf("wrote %s", written)
	}
}

func TestALostStoreIsAnOutageAndNotARefusal(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	if got := r.do("", "GET /healthz", nil); got.status != 200 {
		t.Errorf("health: %v", got)
	}
	unused, _ := r.mint(server.Pull, "", time.Hour)
	r.push("acme/dev", "bundle") // so that the replica remembers this token
	if err := os.RemoveAll(r.dir); err != nil {
		t.Fatal(err)
	}
	for i, got := range []answer{
		r.do("", "GET /healthz", nil), r.do(unused, "GET /v1/whoami", nil), r.pull("acme/prod"), r.pull("acme/dev"),
	} {
		if got.status != 503 || strings.Contains(got.body, r.dir) {
			t.Errorf("request %d got %v", i, got)
		}
	}
}
