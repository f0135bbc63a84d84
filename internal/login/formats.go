package login

import (
	"cmp"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/inplace"
)

// formatOf returns the function that finds the entries in a provider's file, or nil.
func formatOf(provider string) func(*credentialFile, inplace.Value) {
	switch provider {
	case "claude-code":
		return readClaudeCode
	case "codex":
		return readCodex
	case "opencode", "pi":
		return readByProvider
	case "gemini-cli":
		return readGeminiCLI
	}
	return nil
}

// fields are the values that make up a login. Any may be absent. The expiry is
// in milliseconds; without it, the access token's own claim counts.
type fields struct{ access, refresh, id, expires inplace.Value }

// add appends e with the tokens in those fields, if there are any.
func (f *credentialFile) add(e entry, in fields) {
	if in.access.Raw == nil && in.refresh.Raw == nil {
		return
	}
	claimed, subject := jwtClaims(in.access)
	_, holder := jwtClaims(in.id)
	e.account = strings.TrimSpace(e.account + " " + cmp.Or(holder, subject))
	e.access, e.refresh, e.id = sealString(in.access), sealString(in.refresh), sealString(in.id)
	e.expires = cmp.Or(unixTime(in.expires, time.Millisecond), claimed)
	e.original = e.tokenSet
	e.at.access, e.at.refresh, e.at.id, e.at.expires = in.access.Span, in.refresh.Span, in.id.Span, in.expires.Span
	f.entries = append(f.entries, e)
}

func readClaudeCode(f *credentialFile, root inplace.Value) {
	fieldsOf := func(v inplace.Value) fields {
		return fields{access: v.Get("accessToken"), refresh: v.Get("refreshToken"), expires: v.Get("expiresAt")}
	}
	login := root.Get("claudeAiOauth")
	var scopes []string
	for _, scope := range login.Get("scopes").Members {
		scopes = append(scopes, string(scope.Text()))
	}
	f.add(entry{issuer: anthropic(map[string]string{"scope": strings.Join(scopes, " ")})}, fieldsOf(login))

	// Given one of these refresh tokens, Claude Code would use it and write the whole file to disk.
	for _, server := range root.Get("mcpOAuth").Members {
		f.add(entry{name: "MCP server " + string(server.Key), incidental: true}, fieldsOf(server))
	}
	for _, other := range root.Members {
		if other.Span != login.Span {
			f.add(entry{name: string(other.Key), incidental: true}, fieldsOf(other))
		}
	}
}

func readCodex(f *credentialFile, root inplace.Value) {
	f.hasKey = len(root.Get("OPENAI_API_KEY").Text()) > 0
	login := root.Get("tokens")
	e := entry{
		issuer:  openAI(jsonBody, map[string]string{"refresh_reason": "proactive_expiry"}),
		account: string(login.Get("account_id").Text()),
	}
	e.at.issued = root.Get("last_refresh").Span
	f.add(e, fields{access: login.Get("access_token"), refresh: login.Get("refresh_token"), id: login.Get("id_token")})
}

// readByProvider reads the file of OpenCode and of pi, which has an entry for
// each model provider.
func readByProvider(f *credentialFile, root inplace.Value) {
	for _, login := range root.Members {
		if string(login.Get("type").Text()) != "oauth" {
			f.hasKey = true
			continue
		}
		e := entry{name: string(login.Key), account: string(login.Get("accountId").Text())}
		in := fields{access: login.Get("access"), refresh: login.Get("refresh"), expires: login.Get("expires")}
		client := string(login.Get("clientId").Text())
		switch {
		case e.name == "anthropic":
			e.issuer = anthropic(nil)
		case e.name == "openai" && client != "":
			e.issuer = registeredWithOpenAI(client)
		case e.name == "openai" || e.name == "openai-codex":
			e.issuer = openAI(formBody, nil)
		case strings.HasPrefix(e.name, "github-copilot"):
			// Its refresh field holds a lasting GitHub token, and OpenCode writes 0 for no expiry.
			e.reusable = true
			if n, _ := number(in.expires); n == 0 {
				in.expires = inplace.Value{}
			}
		}
		f.add(e, in)
	}
}

func readGeminiCLI(f *credentialFile, root inplace.Value) {
	f.add(entry{reusable: true}, fields{root.Get("access_token"), root.Get("refresh_token"), root.Get("id_token"), root.Get("expiry_date")})
}
