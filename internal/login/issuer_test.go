package login

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
)

func refresh(issuer *testenv.Issuer) (old, granted tokenSet, err error) {
	entry := parseFile("codex", sealed(issuer.LogIn("ann", 0).File("codex"))).entries[0]
	granted, err = entry.issuer.refresh(entry.tokenSet)
	return entry.tokenSet, granted, err
}

func answering(t *testing.T, status int, body string) *testenv.Issuer {
	issuer := testenv.UseIssuer(t)
	issuer.Intercept(func(w http.ResponseWriter, r testenv.GrantRequest) bool {
		w.Header().Set("Location", "/elsewhere")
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
		if err != nil || !strings.Contains(body, `"`+plain(got.access)+`"`) || plain(got.refresh) != plain(old.refresh) ||
			plain(got.id) != plain(old.id) || got.expires.Sub(got.issued) != lifetime {
			t.Errorf("%s: got %q for %v, %v", body, plain(got.access), got.expires.Sub(got.issued), err)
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
		{401, ``, true},
		{401, `<html>Unauthorized</html>`, true},
		{403, `<html>Blocked</html>`, false},
		{400, `{"error":"$TOKEN"}`, false},
		{429, `slow down`, false},
		{500, `{"error":"invalid_grant"}`, false},
		{307, ``, false},
		{200, `<html>$TOKEN</html>`, false},
		{200, strings.Repeat(" ", 1<<20), false},
	} {
		issuer := answering(t, c.status, c.body)
		_, _, err := refresh(issuer)
		if err == nil || errors.Is(err, errRejected) != c.rejected || strings.Contains(err.Error(), "refresh-") || len(issuer.Requests()) != 1 {
			t.Errorf("%d %.60s: %v, after %d requests", c.status, c.body, err, len(issuer.Requests()))
		}
	}
}

func TestIssuerThatIsGoneIsNamed(t *testing.T) {
	issuer, gone := testenv.UseIssuer(t), httptest.NewServer(nil)
	gone.Close()
	issuer.URL = gone.URL
	if _, _, err := refresh(issuer); err == nil || !strings.Contains(err.Error(), "cannot reach auth.openai.com") {
		t.Errorf("error = %v", err)
	}
}
