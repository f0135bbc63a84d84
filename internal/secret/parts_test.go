package secret

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/envofs/envofs/internal/mask"
)

func matcherOf(t testing.TB, samples ...sample) *mask.Matcher {
	var items []Item
	for _, s := range samples {
		items = append(items, s.item())
	}
	m := mask.New(Secrets(items))
	t.Cleanup(m.Close)
	return m
}

func masked(m *mask.Matcher, text string) string {
	var out strings.Builder
	w := m.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Flush()
	return out.String()
}

// maskedInPieces writes text in pieces of any size. Between them it may hand
// the stream to another Writer, as the background masker takes it over, and may
// pause for longer than anything is held back.
func (g generator) maskedInPieces(t *testing.T, m *mask.Matcher, text string, pauses bool) string {
	var out strings.Builder
	synctest.Test(t, func(*testing.T) {
		w, largest := m.NewWriter(&out), pick(g, 1, 5, 30, 300, 5000)
		for len(text) > 0 {
			n := min(1+g.IntN(largest), len(text))
			_, _ = io.WriteString(w, text[:n])
			text = text[n:]
			if pauses && g.IntN(10) == 0 {
				time.Sleep(time.Minute)
			}
			if g.IntN(20) == 0 {
				tail, _ := w.Suspend()
				w = m.Resume(&out, tail)
			}
		}
		_ = w.Flush()
	})
	return out.String()
}

func found(m *mask.Matcher, text string) (names []string) {
	_ = m.NewFinder().Find(strings.NewReader(text), func(f mask.Finding) { names = append(names, f.Name) })
	return names
}

func inJSON(text string) string {
	quoted := toJSON(text)
	return quoted[1 : len(quoted)-1]
}

// rewritings change each byte by itself, so that a part of the result is the rewriting of a part.
var rewritings = []func(string) string{
	func(text string) string { return text },
	inJSON,
	func(text string) string {
		return inJSON(strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text))
	},
	strings.NewReplacer("\n", "\r\n").Replace,
	strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`).Replace,            // Python
	strings.NewReplacer(`\`, `\\`, "\n", "\\n' +\n    '").Replace,            // Node
	strings.NewReplacer(`'`, `'\''`).Replace,                                 // set -x
	strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace, // export -p
	url.QueryEscape,
	url.PathEscape,
}

// noise returns bytes of any kind, and often those that change how the next are read.
func (g generator) noise() string {
	var text string
	for range g.IntN(4) {
		text += pick(g, string(g.bytes(g.IntN(40))), g.from(alphanumerics, 70), "\\", "\n", " ", `\n`, "' +", "postgres://", "-----BEGIN ")
	}
	return text
}

// show returns a value or a part of it in some form, and the texts that must
// not be seen of it once line ends are taken out.
func (g generator) show(s sample) (text string, forbidden []string) {
	start, end := 0, len(s.value)
	if g.IntN(3) > 0 {
		random := pick(g, s.random...)
		start = max(strings.Index(s.value, random)+g.IntN(len(random))-20, 0)
		end = min(start+pick(g, 16, 16+g.IntN(20), 16+g.IntN(200)), end)
	}
	cut := s.value[start:end]
	rewrite, before := pick(g, rewritings...), g.bytes(g.IntN(50))
	asBase64 := g.IntN(4) == 0
	text = rewrite(cut)
	if asBase64 {
		text = pick(g, base64.StdEncoding, base64.RawURLEncoding).EncodeToString(slices.Concat(before, []byte(cut), g.bytes(g.IntN(3))))
	}
	for _, random := range s.random {
		for i := range len(random) - mask.PartLength + 1 {
			part := random[i : i+mask.PartLength]
			switch at := strings.Index(cut, part); {
			case at >= 0 && asBase64:
				at += len(before)
				forbidden = append(forbidden, text[(8*at+5)/6:8*(at+len(part))/6])
			case at >= 0:
				forbidden = append(forbidden, rewrite(part))
			}
		}
	}
	// Quotes are left out here: once short lines cut a part that is mostly quotes, too little is left to know it by.
	if g.IntN(3) == 0 && !strings.ContainsAny(text, `\ '"`) {
		text = wrap(text, 1+g.IntN(80), pick(g, "\n", "\r\n"))
	}
	return text, forbidden
}

func checkNothingGetsThrough(t *testing.T, seed uint64, extra string) {
	g := newGenerator(seed)
	samples := g.samples()
	m := matcherOf(t, samples...)
	for _, s := range slices.Concat(samples, samples, samples) {
		shown, forbidden := g.show(s)
		text := g.noise() + extra + shown + g.noise()
		output := g.maskedInPieces(t, m, text, true)
		joined := strings.NewReplacer("\r", "", "\n", "").Replace(output)
		for _, part := range forbidden {
			if strings.Contains(joined, part) {
				t.Fatalf("seed %d: %q of %s=%q got through\n  in: %q\n out: %q", seed, part, s.name, s.value, text, output)
			}
		}
		if len(forbidden) > 0 && len(found(m, text)) == 0 {
			t.Fatalf("seed %d: nothing of %s=%q is found in %q", seed, s.name, s.value, text)
		}

		// A whole value is one mark, after any bytes at all.
		before := g.noise() + extra
		got := g.maskedInPieces(t, m, before+strings.TrimSuffix(s.value, "\n")+"\x00", false)
		// A backslash just before the value may be taken for its quoting, and the fuzzer's text for anything.
		kept, marked := strings.CutSuffix(got, "<envofs:"+s.name+">\x00")
		if !marked || extra == "" && strings.TrimRight(kept, `\`) != strings.TrimRight(before, `\`) {
			t.Fatalf("seed %d: %s=%q after %q became %q", seed, s.name, s.value, before, got)
		}
	}
}

func rounds() uint64 {
	if testing.Short() {
		return 8
	}
	return 100
}

func TestNoPartOfAValueGetsThrough(t *testing.T) {
	for seed := range rounds() {
		checkNothingGetsThrough(t, seed, "")
	}
}

func FuzzNoPartOfAValueGetsThrough(f *testing.F) {
	f.Add(uint64(1), strings.Repeat("QUJD", 20)+`\`)
	f.Fuzz(checkNothingGetsThrough)
}

// publicTexts are in the samples, and are no secret by themselves.
var publicTexts = []string{
	"sk-ant-api03-xxxxxxxxxxxxxxxx", "postgres://app:changeme@db.internal.example.com:5432/app?sslmode=require&connect_timeout=10",
	"https://hooks.example.com/services/incoming/", "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=", ";EndpointSuffix=core.windows.net",
	"-----BEGIN PRIVATE KEY-----\n", "-----END OPENSSH PRIVATE KEY-----\n", "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0t",
	`{"type": "service_account", "project_id": "acme-production-481516", "private_key_id": `, `"auth_provider_x509_cert_url"`,
	"deploy@acme-production-481516.iam.gserviceaccount.com", "104815162342108151623", "https://www.googleapis.com/oauth2/v1/certs",
	"eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.", "europe-west",
}

func TestTextWithNoSecretComesThroughUnchanged(t *testing.T) {
	for seed := range rounds() {
		g := newGenerator(seed)
		m := matcherOf(t, g.samples()...)
		// Other people's values are of the same kinds, and share all but what is random.
		texts := slices.Clone(publicTexts)
		for _, other := range g.samples() {
			if other.name != "PASSPHRASE" {
				texts = append(texts, other.value)
			}
		}
		for _, text := range texts {
			text = g.noise() + "\x00#" + pick(g, rewritings...)(text) + "#" + g.noise()
			if got := g.maskedInPieces(t, m, text, true); got != text {
				t.Fatalf("seed %d:\n  in: %q\n out: %q", seed, text, got)
			}
			if names := found(m, text); names != nil {
				t.Fatalf("seed %d: %v found in %q", seed, names, text)
			}
		}
	}
}

func TestPasswordInsideAValueIsMaskedByItself(t *testing.T) {
	basic := func(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, c := range []struct{ value, text, want string }{
		{"postgres://app:hunter22@db/app", "is hunter22.", "is <envofs:X>."},
		{"redis://:hunter22@cache:6379", "AUTH hunter22", "AUTH <envofs:X>"},
		{"https://me:p%40ss%2Fword@host/", "p@ss/word", "<envofs:X>"},
		{"https://me:p%40ss%2Fword@host/", basic("me:p@ss/word"), "Basic bWU6<envofs:X>"},
		{"mysql://me:p@ss/w#rd@host/db?a=b@c", "p@ss/w#rd", "<envofs:X>"},
		{"amqp://a:first-one@x,amqp://b:second-one@y", "first-one second-one", "<envofs:X> <envofs:X>"},
		{"jdbc:mysql://host:3306/db?user=me&password=hunter22", "hunter22", "<envofs:X>"},
		{"app:k3Tq9zWa7x@tcp(db:3306)/app", "k3Tq9zWa7x", "<envofs:X>"},
		{"app:hunter22@/app", "hunter22", "<envofs:X>"},
		{"jdbc:oracle:thin:scott/k3Tq9zWa7x@db:1521/x", "k3Tq9zWa7x", "<envofs:X>"},
		{"scott/hunter22@db:1521/x", "hunter22", "<envofs:X>"},
		{"actions/checkout@v4", "checkout", "checkout"},
		{"library/postgrest@sha256:0123456789abcdef", "postgrest", "postgrest"},
		{"Server=db;User Id=me;Password=hunter22;", "hunter22", "<envofs:X>"},
		{`{"user":"someone-else","password":"h\"un\\ter\u00e9"}`, `someone-else h"un\teré`, "someone-else <envofs:X>"},
		{`{"url":"postgres://app:hunter22@db/app"}`, "hunter22", "<envofs:X>"},
		{"postgres://postgres:postgres@db/app", "postgres", "postgres"},
		{"postgres://app:short@db/app", "short", "short"},
		{"https://example.com:8443/people/@someone-else", "8443/people/", "8443/people/"},
	} {
		if got := masked(matcherOf(t, sample{name: "X", value: c.value}), c.text); got != c.want {
			t.Errorf("with %s, %q became %q", c.value, c.text, got)
		}
	}
}

func TestWholeValueGivesItsNameBeforeOneThatHoldsIt(t *testing.T) {
	m := matcherOf(t, sample{name: "A_URL", value: "postgres://app:thursday-harbour-71@db/app"}, sample{name: "PASSWORD", value: "thursday-harbour-71"})
	if got := masked(m, "=thursday-harbour-71\n"); got != "=<envofs:PASSWORD>\n" {
		t.Errorf("got %q", got)
	}
}

func TestWordsOfAValueAreSecretOnlyInACredential(t *testing.T) {
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: newGenerator(1).bytes(200)}))
	for _, c := range []struct {
		name, value string
		wantMasked  bool
	}{
		{"PASSPHRASE", "correct horse battery staple", true},
		{"GREETING", "correct horse battery staple", false},
		{"MODEL", "claude-sonnet-4-5-20250929", false},
		{"SECRET_NAME", "acme-production-database", false},
		{"GOOGLE_APPLICATION_CREDENTIALS", "/home/someone/.config/gcloud/key.json", false},
		{"MONGO", "mongodb+srv://cluster0.example.net/shop?retryWrites=true&w=majority", false},
		{"MONGO", "mongodb+srv://db.example.net/shop", false},
		{"BEARER_TOKEN", strings.Repeat("A", 21) + "x7Kq", false},
		{"DB_PASSWORD", "/#<,wdtut:U4 word{w_8{]Mhoy,tmo&", true},
		{"TLS_KEY_AND_CHAIN", certificate, false},
	} {
		m := matcherOf(t, sample{name: c.name, value: c.value})
		part := c.value[1 : len(c.value)-4]
		if got := masked(m, part); (got != part) != c.wantMasked {
			t.Errorf("with %s, %q became %q", c.name, part, got)
		}
		if got := masked(m, strings.TrimSpace(c.value)); got != "<envofs:"+c.name+">" {
			t.Errorf("all of %s became %q", c.name, got)
		}
	}
}

func TestWhatAValueInBase64DecodesToIsMasked(t *testing.T) {
	account := newGenerator(1).serviceAccount()
	m := matcherOf(t, sample{name: "X", value: base64.StdEncoding.EncodeToString([]byte(account.value))})
	for _, text := range append(account.random, account.value) {
		if got := masked(m, text); len(text) >= mask.PartLength && got != "<envofs:X>" {
			t.Errorf("%q became %q", text, got)
		}
	}
}

// A division that went back over the value would need minutes for these.
func TestLargeValuesOfAnyKindAreDividedAndMasked(t *testing.T) {
	size := 128 << 10
	if testing.Short() {
		size = 4 << 10
	}
	for _, unit := range []string{"://", "a:b@", "x://a:", "a=", "password=x7Kq9", `["`, `{"a":"`, "-----BEGIN A-----", "word ", `\"'`, "eyJ", "x7Kq\n"} {
		value := strings.Repeat(unit, size/len(unit)) + "]"
		if got := masked(matcherOf(t, sample{name: "TOKEN", value: value}), value); got != "<envofs:TOKEN>" {
			t.Errorf("%q repeated became %.100q", unit, got)
		}
	}
}

func FuzzAnyValueIsDividedAndMasked(f *testing.F) {
	f.Add("X", "jdbc:oracle:thin@")
	for _, s := range newGenerator(1).samples() {
		f.Add(s.name, s.value)
		f.Add(s.name, base64.StdEncoding.EncodeToString([]byte(s.value)))
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		m := matcherOf(t, sample{name: name, value: value})
		value = strings.Trim(value, "\r\n")
		if got := masked(m, value); len(value) >= mask.MinLength && got != "<envofs:"+name+">" {
			t.Errorf("%q became %q", value, got)
		}
	})
}

func FuzzKeyMaterialLiesWithinTheKey(f *testing.F) {
	for kind := range keyKinds {
		text, _ := newGenerator(1).key(kind)
		block, _ := pem.Decode([]byte(text))
		f.Add(block.Bytes)
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		done := 0
		for _, r := range keyMaterial(key) {
			if r.Start < done || r.End < r.Start || r.End > len(key) {
				t.Fatalf("%v after %d, in %d bytes", r, done, len(key))
			}
			done = r.End
		}
	})
}

func BenchmarkMatcher(b *testing.B) {
	g := newGenerator(1)
	tokens := func(n int) (items []Item) {
		for i := range n {
			items = append(items, sample{name: fmt.Sprint("KEY_", i), value: "key-" + g.from("0123456789abcdef", 32)}.item())
		}
		return items
	}
	mixed := tokens(7)
	for _, s := range g.samples() {
		mixed = append(mixed, s.item())
	}
	large := sample{name: "KEY", value: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: g.bytes(94 << 10)}))}
	for name, items := range map[string][]Item{"20 tokens": tokens(20), "20 of every kind": mixed, "2000 tokens": tokens(2000), "128 KiB": {large.item()}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				mask.New(Secrets(items)).Close()
			}
		})
	}
}
