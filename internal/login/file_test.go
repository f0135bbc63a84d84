package login

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
)

// jwt expires at second 1000.
const jwt = "e30.eyJleHAiOjEwMDAsInN1YiI6ImFubiJ9.c2ln"

func TestRewritingChangesOnlyTheTokens(t *testing.T) {
	fresh := tokenSet{
		access: sealed(`a"2`), refresh: sealed("r2"), id: sealed("i2"),
		expires: time.UnixMilli(7000), issued: time.Unix(60, 0),
	}
	for _, c := range []struct{ provider, before, after string }{{
		"claude-code",
		`{ "z":[{"accessToken":"x"}], "claudeAiOauth" : {"expiresAt":1e3,"new":{"refreshToken":"x"},"refreshToken":"r\u0031", "accessToken":"a1"} }` + "\n",
		`{ "z":[{"accessToken":"x"}], "claudeAiOauth" : {"expiresAt":7000,"new":{"refreshToken":"x"},"refreshToken":"r2", "accessToken":"a\"2"} }` + "\n",
	}, {
		"codex",
		`{"last_refresh":null,"tokens":{"id_token":"i1","access_token":"a1","refresh_token":"r1","account_id":"ann"}}`,
		`{"last_refresh":"1970-01-01T00:01:00Z","tokens":{"id_token":"i2","access_token":"a\"2","refresh_token":"r2","account_id":"ann"}}`,
	}, {
		"opencode",
		`{"groq":{"type":"api","key":"k"},"openai":{"type":"oauth","refresh":"r1","access":"a1","expires":5}}`,
		`{"groq":{"type":"api","key":"k"},"openai":{"type":"oauth","refresh":"r2","access":"a\"2","expires":7000}}`,
	}} {
		file := parseFile(c.provider, sealed(c.before))
		if got := plain(file.entries[0].refresh); got != "r1" || plain(file.text()) != c.before {
			t.Errorf("%s: read %q from %s", c.provider, got, plain(file.text()))
		}
		file.entries[0].tokenSet = fresh
		if got := plain(file.text()); got != c.after {
			t.Errorf("%s: wrote\n%s\nwant\n%s", c.provider, got, c.after)
		}
	}
}

func TestOnlyAnExpiredLoginWithNothingElseIsDead(t *testing.T) {
	const gone = `"openai":{"type":"oauth","access":"a","refresh":"","expires":5}`
	for _, c := range []struct {
		provider, text string
		dead           bool
	}{
		{"claude-code", `{"claudeAiOauth":{"accessToken":"a","expiresAt":5}}`, true},
		{"claude-code", `{"claudeAiOauth":{"accessToken":"","refreshToken":"","expiresAt":0}}`, true},
		{"claude-code", `{"claudeAiOauth":{"accessToken":"a","refreshToken":"r","expiresAt":5}}`, false},
		{"claude-code", `{"claudeAiOauth":{"accessToken":"a","expiresAt":9000000}}`, false},
		{"claude-code", `{"claudeAiOauth":{"accessToken":"a","expiresAt":null}}`, false},
		{"claude-code", `{"claudeAiOauth":{"accessToken":"a","expiresAt":5},"mcpOAuth":{"s":{"accessToken":"m"}}}`, false},
		{"codex", `{"OPENAI_API_KEY":null,"tokens":{"access_token":"` + jwt + `"}}`, true},
		{"codex", `{"OPENAI_API_KEY":"k","tokens":{"access_token":"` + jwt + `"}}`, false},
		{"codex", `{"tokens":{"access_token":"opaque"}}`, false},
		{"opencode", `{` + gone + `}`, true},
		{"opencode", `{` + gone + `,"groq":{"type":"api","key":"k"}}`, false},
		{"opencode", `{` + gone + `,"github-copilot":{"type":"oauth","access":"a","expires":0}}`, false},
		{"gemini-cli", `{"access_token":"a","expiry_date":5}`, true},
		{"pi", `{}`, false},
		{"pi", `{` + gone, false},
		{"unheard-of", `{` + gone + `}`, false},
	} {
		if got := parseFile(c.provider, sealed(c.text)).isDead(time.Unix(2000, 0)); got != c.dead {
			t.Errorf("%s %s: dead = %v", c.provider, c.text, got)
		}
	}
}

func TestSecretsAreFoundInAnyKindOfFile(t *testing.T) {
	const token = "tok-0123456789abcdefghij"
	for _, c := range []struct {
		provider, text string
		want           []string
	}{
		{"codex", `{"OPENAI_API_KEY":"sk-short1","last_refresh":"2026-01-01T00:00:00Z","tokens":{"account_id":"` + token + `"}}`, []string{"sk-short1"}},
		{"pi", `{"a":{"type":"api_key","key":"escaped\/key"},"b":{"type":"oauth","access":"` + token + `","refresh":""}}`, []string{"escaped/key", token}},
		{"unheard-of", `{"auth":["` + token + `"],"host":"https://api1.example.com/v1","user":"ann"}`, []string{token}},
		{"unheard-of", "[default]\ntoken = \"" + token + "\"\n", []string{token}},
	} {
		var got []string
		for _, secret := range parseFile(c.provider, sealed(c.text)).secrets() {
			got = append(got, plain(secret))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: secrets = %q, want %q", c.text, got, c.want)
		}
	}
}

func FuzzBlankingLeavesJSONWithoutRefreshTokens(f *testing.F) {
	f.Add(`{"claudeAiOauth":{"accessToken":"a","refreshToken":"r","expiresAt":5},"mcpOAuth":{"s":{"refreshToken":"m"}}}`)
	f.Add(`{"tokens":{"access_token":"` + jwt + `","refresh_token":"r\n"},"last_refresh":[]}`)
	f.Add(`{"openai":{"type":"oauth","refresh":"r"},"access_token":{},"refresh_token":"r"}`)
	f.Add(`{"a":` + strings.Repeat("[", 100))
	f.Fuzz(func(t *testing.T, text string) {
		for _, provider := range []string{"claude-code", "codex", "opencode", "gemini-cli"} {
			file := parseFile(provider, sealed(text))
			file.secrets()
			if plain(file.text()) != text {
				t.Fatalf("%s: reading changed it to %s", provider, plain(file.text()))
			}
			for i := range file.entries {
				file.entries[i].refresh = crypto.Sealed{}
			}
			blanked := parseFile(provider, file.text())
			if file.understood && !json.Valid([]byte(plain(file.text()))) || len(blanked.entries) != len(file.entries) ||
				slices.ContainsFunc(blanked.entries, func(e entry) bool { return e.refresh.Len() > 0 }) {
				t.Fatalf("%s: blanked to %s", provider, plain(file.text()))
			}
		}
	})
}
