package testenv

import "fmt"

// File returns the login as a provider's harness stores it.
func (l Login) File(provider string) string {
	switch provider {
	case "claude-code":
		return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":%q,"refreshToken":%q,"expiresAt":%d,`+
			`"scopes":["user:profile","user:inference","user:sessions:claude_code","user:mcp_servers","user:file_upload","user:plugins"],`+
			`"subscriptionType":"max"}}`, l.Access, l.Refresh, l.Expires.UnixMilli())
	case "codex":
		return fmt.Sprintf(`{
  "auth_mode": "chatgpt",
  "OPENAI_API_KEY": null,
  "tokens": {
    "id_token": %q,
    "access_token": %q,
    "refresh_token": %q,
    "account_id": %q
  },
  "last_refresh": "2026-01-01T00:00:00Z"
}`, l.ID, l.Access, l.Refresh, l.Account)
	case "opencode":
		return "{" + l.Entry("openai") + "}"
	case "pi":
		return "{" + l.Entry("anthropic") + "}"
	case "gemini-cli":
		return fmt.Sprintf(`{"access_token":%q,"refresh_token":%q,"token_type":"Bearer","id_token":%q,"expiry_date":%d}`,
			l.Access, l.Refresh, l.ID, l.Expires.UnixMilli())
	}
	panic("logintest: unknown provider " + provider)
}

// Entry returns the login as one member of OpenCode's or pi's file.
func (l Login) Entry(name string) string {
	return fmt.Sprintf(`%q: {"type": "oauth", "refresh": %q, "access": %q, "expires": %d, "accountId": %q}`,
		name, l.Refresh, l.Access, l.Expires.UnixMilli(), l.Account)
}

// Blanked returns the login without its refresh token.
func (l Login) Blanked() Login {
	l.Refresh = ""
	return l
}
