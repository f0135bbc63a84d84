package secret

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
)

// A sample is a variable, with what of its value must never be seen.
type sample struct {
	name, value string
	random      []string
}

func (s sample) item() Item { return Item{Kind: Secret, Name: s.name, Value: []byte(s.value)} }

const (
	alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	symbols       = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ "
)

// A generator makes values of the kinds that people keep in packs.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 11))} }

func (g generator) from(alphabet string, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(text)
}

func (g generator) bytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func toJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

// key returns a private key in PEM, and the lines of base64 that hold its secret.
func (g generator) key(kind int) (text string, random []string) {
	secret := g.bytes(32)
	block := pem.Block{Type: "PRIVATE KEY"}
	switch kind {
	case 0:
		block.Bytes, _ = x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(secret))
	case 1, 2:
		secret[0] = 1 + secret[0]%0x7f
		key, _ := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
		block.Bytes, _ = x509.MarshalPKCS8PrivateKey(key)
		if kind == 2 {
			block.Type = "EC PRIVATE KEY"
			block.Bytes, _ = x509.MarshalECPrivateKey(key)
		}
	case 3:
		block.Type, block.Bytes = "OPENSSH PRIVATE KEY", g.openSSHKey(secret)
	default:
		secret = g.bytes(300)
		block.Bytes = secret // a format that envofs does not know
	}
	at := strings.Index(string(block.Bytes), string(secret))
	first, end := (8*at+5)/6, 8*(at+len(secret))/6
	body := wrap(base64.StdEncoding.EncodeToString(block.Bytes), 64, "\n")
	return string(pem.EncodeToMemory(&block)), strings.Split(body[first+first/64:end+(end-1)/64], "\n")
}

const keyKinds = 5

func (g generator) openSSHKey(seed []byte) []byte {
	fields := func(texts ...string) (data []byte) {
		for _, text := range texts {
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(text))), text...)
		}
		return data
	}
	key, check := ed25519.NewKeyFromSeed(seed), g.bytes(4)
	private := slices.Concat(check, check, fields("ssh-ed25519", string(key[32:]), string(key), ""), []byte{1, 2, 3, 4, 5})
	return slices.Concat([]byte("openssh-key-v1\x00"), fields("none", "none", ""), []byte{0, 0, 0, 1},
		fields(string(fields("ssh-ed25519", string(key[32:]))), string(private)))
}

func (g generator) serviceAccount() sample {
	key, random := g.key(g.IntN(keyKinds))
	id := g.from("0123456789abcdef", 40)
	return sample{"GOOGLE_CREDENTIALS", fmt.Sprintf(`{"type": "service_account", "project_id": "acme-production-481516", "private_key_id": %q, "private_key": %s,
  "client_email": "deploy@acme-production-481516.iam.gserviceaccount.com", "client_id": "104815162342108151623",
  "auth_uri": "https://accounts.google.com/o/oauth2/auth", "token_uri": "https://oauth2.googleapis.com/token",
  "auth_provider_x509_cert_url": "https://www.googleapis.com/oauth2/v1/certs", "universe_domain": "googleapis.com"}`, id, toJSON(key)), append(random, id)}
}

func (g generator) jwt() sample {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Sprintf(`{"iss":"https://login.example.com","role":"service_role","jti":"%x"}`, g.bytes(12))
	signature := encode(g.bytes(32))
	return sample{"SERVICE", encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode([]byte(claims)) + "." + signature, []string{signature}}
}

// samples returns one value of each kind.
func (g generator) samples() []sample {
	whole := func(name, value string) sample { return sample{name, value, []string{value}} }
	within := func(name, format, random string) sample {
		return sample{name, fmt.Sprintf(format, random), []string{random}}
	}
	key, keyLines := g.key(g.IntN(keyKinds))
	password := g.from(alphanumerics+symbols, 8+g.IntN(24))
	inURL := url.UserPassword("", password).String()[1:]
	inJSON := g.from(alphanumerics+`\"`, 16+g.IntN(20))
	return []sample{
		within("ANTHROPIC", "sk-ant-api03-%s", g.from(alphanumerics+"-_", 40+g.IntN(60))),
		whole("A", g.from(alphanumerics+"+/", 40)),
		whole("B", g.from("0123456789abcdef", 32)),
		whole("DB_PASSWORD", g.from(alphanumerics+symbols, 16+g.IntN(30))),
		whole("QUOTED_PASSWORD", "p"+g.from(alphanumerics[:20]+`\\""''$ `, 16+g.IntN(30))),
		whole("PASSPHRASE", g.from("abcdefgh", 4)+" "+g.from("aeiklmno", 5)+" correct "+g.from("stuvaeio", 6)+" "+g.from("abcdefgh", 4)),
		{"DATABASE_URL", "postgres://app:" + inURL + "@db.internal.example.com:5432/app?sslmode=require&connect_timeout=10", []string{inURL}},
		within("HOOK", "https://hooks.example.com/services/incoming/%s", g.from(alphanumerics, 24)),
		within("STORAGE", "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=%s==;EndpointSuffix=core.windows.net", g.from(alphanumerics+"+/", 86)),
		{"SIGNING", key, keyLines},
		{"CONFIG", toJSON(map[string]string{"region": "europe-west", "password": inJSON}), []string{strings.Trim(toJSON(inJSON), `"`)}},
		g.serviceAccount(),
		g.jwt(),
	}
}

func wrap(text string, width int, lineEnd string) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, lineEnd)
}
