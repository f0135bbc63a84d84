package secret

import (
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

func variable(assignment string) pack.Var {
	name, value, _ := strings.Cut(assignment, "=")
	return pack.Var{Name: name, Value: crypto.Seal([]byte(value))}
}

func TestOrdinaryConfigurationIsPlain(t *testing.T) {
	for _, assignment := range []string{
		"NODE_ENV=development", "ASPNETCORE_ENVIRONMENT=Production", "DB_PASSWORD=postgres", "DEBUG=true",
		"PORT=8080", "CHANNEL_ID=1234567890123456789", "MAX_UPLOAD=104857600", "RATE=-0.25", "TOKEN_TTL=86400000", "SESSION_TIMEOUT=86400000",
		"HOST=127.0.0.1", "BIND=0.0.0.0:3000", "BIND=[::1]:3000", "PEER=2001:db8::1", "CACHE=redis:6379", "SMTP_HOST=smtp.example.com",
		"NEXTAUTH_URL=http://localhost:3000", "AUTH_URL=https://login.example.com/", "REDIS_URL=redis://10.0.0.7:6379", "MAIL_FROM=no-reply@example.com",
		"NEXT_PUBLIC_API_URL=https://example.com/api/v1?x=1", "VITE_TITLE=My shop",
	} {
		if !IsPlain(variable(assignment)) {
			t.Errorf("%s is taken for a secret", assignment)
		}
	}
}

func TestInDoubtAValueIsASecret(t *testing.T) {
	for _, assignment := range []string{
		"PIN=12345678", "DB_PSW=1234567890", "HMAC=1234567890", "X=1234567890123456", "PIN2=12345678", "DB_PASS=12345678", "dbPassword=12345678", "ACCESS_CODE=12345678", "CARD_NUMBER=4242424242424242",
		"X=123456789012345678901234567890", "DB_PASSWORD=correct.horse.net", "WEBHOOK_URL=https://f3a9c1.hooks.example.com",
		"NEXT_PUBLIC_SECRET_KEY=abcdefgh", "VITE_OPENAI=sk-0123456789abcdef", "VITE_DB=postgres://app:hunter2@db",
		"URL=https://me@example.com", "URL=https://example.com/hook", "URL=https://example.com?k=1", "URL=https://example.com#k",
		"X=SG.aB3dEf.gHiJkl", "X=0123456789abcdef0123456789abcdef.abcdefgh", "X=hunter2@db.example.com", "X=admin:hunter2",
		"X=de:ad:be:ef:00:01", "X=thursday", "X=production2", "X=",
	} {
		if IsPlain(variable(assignment)) {
			t.Errorf("%s is taken for plain", assignment)
		}
	}
}

func TestMarksOverruleExceptForAProvidersKey(t *testing.T) {
	word, token := variable("MODE=production"), variable("TOKEN=sk-0123456789abcdef")
	word.Mark, token.Mark = pack.MarkedSecret, pack.MarkedPlain
	if IsPlain(word) || !IsPlain(token) {
		t.Error("a mark was ignored")
	}
	word.Mark = pack.Unmarked
	word.FromAuth, token.FromAuth = true, true
	if IsPlain(word) || IsPlain(token) {
		t.Error("a provider's key is taken for plain")
	}
}

func BenchmarkIsPlain(b *testing.B) {
	v := variable("STRIPE=sk_live_0123456789abcdefghijklmn")
	for b.Loop() {
		IsPlain(v)
	}
}
