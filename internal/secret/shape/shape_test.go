package shape

import (
	"strings"
	"testing"
)

func TestCredentialsAreKnownByShape(t *testing.T) {
	for text, want := range map[string]bool{
		"x=sk_live_0123456789ab": true, "task-0123456789abcdef": false, "sk-short": false,
		"AKIAABCDEFGHIJKLMNOP": true, "hf_" + strings.Repeat("a", 30): true, "npm_config_registry": false,
		"eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.": true, "eyJhbGciOiJub25lIn0": false,
		"-----BEGIN RSA PRIVATE KEY-----": true, "-----BEGIN CERTIFICATE-----": false,
		"redis://:pw@host": true, "https://host:8080/a@b": false, "ssh://git@host": false,
		"Bearer 0123456789abcdef": true, "Basic knowledge": false,
	} {
		if got := LooksLikeCredential(text); got != want {
			t.Errorf("LooksLikeCredential(%q) = %v", text, got)
		}
	}
}
