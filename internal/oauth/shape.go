package oauth

import (
	"cmp"
	"strings"
	"time"
)

// Knows reports whether the shape of a provider's credential file is known.
func Knows(provider string) bool { return shapeOf(provider) != nil }

// shapeOf returns the function that finds the entries in a provider's file.
func shapeOf(provider string) func(*File, value) {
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

// fields are a harness's names for the members of Tokens. The expiry is in
// milliseconds, and is taken from the access token if it has no field.
type fields struct{ access, refresh, id, expires string }

// add appends e, with the tokens of object, if that has any.
func (f *File) add(e Entry, object value, names fields) {
	field := func(name string) value {
		if name == "" {
			return value{}
		}
		return object.get(name)
	}
	access, refresh, id, expires := field(names.access), field(names.refresh), field(names.id), field(names.expires)
	if access.raw == nil && refresh.raw == nil {
		return
	}
	e.Tokens = Tokens{Access: access.seal(), Refresh: refresh.seal(), ID: id.seal(), Expires: expires.time(time.Millisecond)}
	claimed, subject := access.claims()
	if e.Expires.IsZero() {
		e.Expires = claimed
	}
	_, holder := id.claims()
	e.Account = strings.TrimSpace(e.Account + " " + cmp.Or(holder, subject))
	e.parsed = e.Tokens
	e.places = places{access.place, refresh.place, id.place, expires.place, e.places.issued}
	f.Entries = append(f.Entries, e)
}

func readClaudeCode(f *File, root value) {
	names := fields{access: "accessToken", refresh: "refreshToken", expires: "expiresAt"}
	login := root.get("claudeAiOauth")
	var scopes []string
	login.get("scopes").eachString(func(scope value) { scopes = append(scopes, string(scope.text())) })
	f.add(Entry{Issuer: anthropic(map[string]string{"scope": strings.Join(scopes, " ")})}, login, names)

	// Given one of these refresh tokens, Claude Code would use it and write the whole file to disk.
	for _, server := range root.get("mcpOAuth").members {
		f.add(Entry{Name: "MCP server " + string(server.key), Incidental: true}, server, names)
	}
	for _, other := range root.members {
		if other.place != login.place {
			f.add(Entry{Name: string(other.key), Incidental: true}, other, names)
		}
	}
}

func readCodex(f *File, root value) {
	f.HasKey = len(root.get("OPENAI_API_KEY").text()) > 0
	tokens := root.get("tokens")
	f.add(Entry{
		Issuer:  openAI(jsonBody, map[string]string{"refresh_reason": "proactive_expiry"}),
		Account: string(tokens.get("account_id").text()),
		places:  places{issued: root.get("last_refresh").place},
	}, tokens, fields{access: "access_token", refresh: "refresh_token", id: "id_token"})
}

// readByProvider reads the file of OpenCode and of pi, which has an entry for
// each model provider.
func readByProvider(f *File, root value) {
	for _, login := range root.members {
		if string(login.get("type").text()) != "oauth" {
			f.HasKey = true
			continue
		}
		e := Entry{Name: string(login.key), Account: string(login.get("accountId").text())}
		names := fields{access: "access", refresh: "refresh", expires: "expires"}
		switch {
		case e.Name == "anthropic":
			e.Issuer = anthropic(nil)
		case e.Name == "openai" && len(login.get("clientId").text()) > 0:
			e.Issuer = registeredWithOpenAI(string(login.get("clientId").text()))
		case e.Name == "openai" || e.Name == "openai-codex":
			e.Issuer = openAI(formBody, nil)
		case strings.HasPrefix(e.Name, "github-copilot"):
			// Its refresh field holds a lasting GitHub token, and OpenCode's expiry is 0.
			e.Reusable = true
			if n, _ := login.get("expires").number(); n == 0 {
				names.expires = ""
			}
		}
		f.add(e, login, names)
	}
}

func readGeminiCLI(f *File, root value) {
	f.add(Entry{Reusable: true}, root, fields{"access_token", "refresh_token", "id_token", "expiry_date"})
}
