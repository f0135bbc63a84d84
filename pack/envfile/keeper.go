package envfile

import (
	"bytes"
	"strings"
)

// A Keeper is a tool that leaves placeholders in an env file, and has the values itself.
type Keeper string

// The keepers.
const (
	Dotenvx     Keeper = "dotenvx"
	Sops        Keeper = "sops"
	OnePassword Keeper = "1Password"
)

// LiteralComment ends the line of a variable that only looks like a Keeper's, or
// whose value in double quotes has the escapes of JSON.
const LiteralComment = "# envofs: literal"

func (e Entry) markedLiteral() bool {
	return bytes.HasSuffix(bytes.TrimSpace(e.text), []byte(LiteralComment))
}

func isKeepersOwn(name string) bool { return strings.HasPrefix(name, "DOTENV_PUBLIC_KEY") }

func keeperOf(value []byte) Keeper {
	if ciphertext, found := bytes.CutPrefix(value, []byte("encrypted:")); found && len(ciphertext) > 0 && only(ciphertext, "+/=") {
		return Dotenvx
	}
	if bytes.HasPrefix(value, []byte("ENC[")) && bytes.HasSuffix(value, []byte("]")) {
		return Sops
	}
	if bytes.HasPrefix(value, []byte("op://")) || bytes.Contains(value, []byte("{{ op://")) || bytes.Contains(value, []byte("{{op://")) {
		return OnePassword
	}
	return ""
}
