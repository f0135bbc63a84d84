package testenv

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// An Issuer stands in for every real one, behind a proxy on loopback.
type Issuer struct {
	*Proxy

	mu        sync.Mutex
	lifetime  time.Duration
	intercept func(w http.ResponseWriter, r GrantRequest) (answered bool)
	unspent   map[string]Login
	issued    []Login
	requests  []GrantRequest
	grants    []Login
}

// A Login is one set of tokens.
type Login struct {
	Account, Access, Refresh, ID string
	Expires                      time.Time
}

// A GrantRequest is what a client sent to the token endpoint.
type GrantRequest struct {
	Host, Path, ContentType string
	Fields                  map[string]string
}

// NewIssuer starts an issuer whose access tokens last an hour. Env directs a
// process to it.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{lifetime: time.Hour, unspent: map[string]Login{}}
	i.Proxy = NewProxy(t, i)
	return i
}

// UseIssuer starts an issuer and directs this process to it. The test must not be parallel.
func UseIssuer(t testing.TB) *Issuer {
	i, before := NewIssuer(t), http.DefaultTransport
	http.DefaultTransport = i.Transport()
	t.Cleanup(func() { http.DefaultTransport = before })
	return i
}

// LogIn returns a new login whose access token has that long to live.
func (i *Issuer) LogIn(account string, left time.Duration) Login {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.issue(account, left)
}

func (i *Issuer) issue(account string, left time.Duration) Login {
	expires := time.Now().Add(left).Truncate(time.Second)
	jwt := func(prefix string) string {
		// Without a user id, Codex takes a renewed token for another user's.
		claims := fmt.Appendf(nil, `{"jti":%q,"sub":%q,"exp":%d,`+
			`"https://api.openai.com/auth":{"chatgpt_account_id":%[2]q,"chatgpt_user_id":%[2]q}}`,
			rand.Text(), account, expires.Unix())
		return prefix + "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString(claims) + "." + rand.Text()
	}
	// pi knows a subscription's token by this prefix.
	login := Login{account, jwt("sk-ant-oat01-"), "refresh-" + rand.Text(), jwt(""), expires}
	i.unspent[login.Refresh] = login
	i.issued = append(i.issued, login)
	return login
}

// SetLifetime sets how long the access tokens of later grants last.
func (i *Issuer) SetLifetime(lifetime time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lifetime = lifetime
}

// Intercept has f see each request first. It may block, or answer in the
// issuer's place. A nil f ends that.
func (i *Issuer) Intercept(f func(w http.ResponseWriter, r GrantRequest) (answered bool)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.intercept = f
}

// Revoke makes a login's refresh token useless, as its use elsewhere would.
func (i *Issuer) Revoke(login Login) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.unspent, login.Refresh)
}

// Requests returns all that was asked, whatever the answer.
func (i *Issuer) Requests() []GrantRequest {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.requests)
}

// Grants returns the logins that were given for a refresh token.
func (i *Issuer) Grants() []Login {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.grants)
}

// Tokens returns every token that the issuer has made.
func (i *Issuer) Tokens() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	var tokens []string
	for _, login := range i.issued {
		tokens = append(tokens, login.Access, login.Refresh, login.ID)
	}
	return tokens
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := GrantRequest{r.Host, r.URL.Path, r.Header.Get("Content-Type"), map[string]string{}}
	if request.ContentType == "application/json" {
		_ = json.NewDecoder(r.Body).Decode(&request.Fields) // without fields it is refused below
	} else if r.ParseForm() == nil {
		for name := range r.PostForm {
			request.Fields[name] = r.PostForm.Get(name)
		}
	}
	i.mu.Lock()
	i.requests = append(i.requests, request)
	intercept := i.intercept
	i.mu.Unlock()
	if intercept != nil && intercept(w, request) {
		return
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	old, ok := i.unspent[request.Fields["refresh_token"]]
	if !ok || request.Fields["grant_type"] != "refresh_token" {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	delete(i.unspent, old.Refresh)
	login := i.issue(old.Account, i.lifetime)
	i.grants = append(i.grants, login)
	fmt.Fprintf(w, `{"token_type":"Bearer","access_token":%q,"refresh_token":%q,"id_token":%q,"expires_in":%.0f,"scope":%q}`,
		login.Access, login.Refresh, login.ID, i.lifetime.Seconds(), request.Fields["scope"])
}
