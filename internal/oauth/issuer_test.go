package oauth_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/oauth/oauthtest"
)

func refresh(issuer *oauthtest.Issuer) (old, granted oauth.Tokens, err error) {
	entry := oauth.Parse("codex", sealed(issuer.LogIn("ann", 0).File("codex"))).Entries[0]
	granted, err = entry.Issuer.Refresh(entry.Tokens)
	return entry.Tokens, granted, err
}

func answering(t *testing.T, status int, body string) *oauthtest.Issuer {
	issuer := oauthtest.UseIssuer(t)
	issuer.Intercept(func(w http.ResponseWriter, r oauthtest.Request) bool {
		w.Header().Set("Location", issuer.URL+"/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "$TOKEN", r.Fields["refresh_token"]))
		return true
	})
	return issuer
}

func TestTokensThatAreNotReplacedAreKept(t *testing.T) {
	for body, lifetime := range map[string]time.Duration{
		`{"access_token":"new","expires_in":90}`: 90 * time.Second,
		`{"access_token":"new","expires_in":-1}`: time.Hour,
		`{"access_token":"new","id_token":null}`: time.Hour,
		`{"access_token":"` + jwt + `"}`:         time.Hour, // by our clock it has expired
	} {
		old, got, err := refresh(answering(t, http.StatusOK, body))
		if err != nil || !strings.Contains(body, `"`+plain(got.Access)+`"`) || plain(got.Refresh) != plain(old.Refresh) ||
			plain(got.ID) != plain(old.ID) || got.Expires.Sub(got.Issued) != lifetime {
			t.Errorf("%s: got %q for %v, %v", body, plain(got.Access), got.Expires.Sub(got.Issued), err)
		}
	}
}

func TestFailureIsToldWithoutTheIssuersWordsAndIsNotFollowed(t *testing.T) {
	for _, c := range []struct {
		status   int
		body     string
		rejected bool
	}{
		{400, `{"error":"invalid_grant","error_description":"$TOKEN is spent"}`, true},
		{401, `{"error":{"code":"refresh_token_reused","message":"$TOKEN"}}`, true},
		{400, `{"error":"$TOKEN"}`, false},
		{429, `slow down`, false},
		{500, `{"error":"invalid_grant"}`, false},
		{307, ``, false},
		{200, `<html>$TOKEN</html>`, false},
		{200, strings.Repeat(" ", 1<<20), false},
	} {
		issuer := answering(t, c.status, c.body)
		_, _, err := refresh(issuer)
		if err == nil || errors.Is(err, oauth.ErrRejected) != c.rejected || strings.Contains(err.Error(), "refresh-") || len(issuer.Requests()) != 1 {
			t.Errorf("%d %.60s: %v, after %d requests", c.status, c.body, err, len(issuer.Requests()))
		}
	}
}

func TestIssuerThatIsGoneIsNamed(t *testing.T) {
	issuer, gone := oauthtest.UseIssuer(t), httptest.NewServer(nil)
	gone.Close()
	t.Setenv(oauth.IssuerVariable, gone.URL)
	if _, _, err := refresh(issuer); err == nil || !strings.Contains(err.Error(), "cannot reach 127.0.0.1") {
		t.Errorf("error = %v", err)
	}
}

func TestStandInMustBeALoopbackAddress(t *testing.T) {
	issuer := oauthtest.UseIssuer(t)
	// Each of these would reach the test's own issuer if it were let through.
	for _, host := range []string{"localhost", "0.0.0.0", ""} {
		t.Setenv(oauth.IssuerVariable, strings.Replace(issuer.URL, "127.0.0.1", host, 1))
		if _, _, err := refresh(issuer); err == nil || !strings.Contains(err.Error(), oauth.IssuerVariable) {
			t.Errorf("%q: error = %v", host, err)
		}
	}
}
