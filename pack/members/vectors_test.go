package members

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// This is a second reader of the format. It follows docs/members-format.md and uses
// only the standard library, so it fails if the page, its vectors or the fixture are wrong.
func TestPageOfTheFormatIsEnoughToReadItsExample(t *testing.T) {
	page := string(must(os.ReadFile(testenv.Root() + "/docs/members-format.md")))
	file := func(path string) []byte { return must(os.ReadFile(testenv.Fixture("members/" + path))) }
	vector := func(name string, value any) {
		if text := fmt.Sprint(value); !strings.Contains(page, text) {
			t.Errorf("the page lacks %s:\n%s", name, text)
		}
	}
	expand := func(key []byte, info string, size int) []byte { return must(hkdf.Expand(sha256.New, key, info, size)) }
	hash := func(text string) []byte { return new(sha256.Sum256([]byte(text)))[:] }
	b32 := func(raw []byte) string {
		return strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(raw))
	}
	b64, fromB64 := base64.StdEncoding.EncodeToString, base64.StdEncoding.DecodeString
	const head = "envofs-members-v1 acme/team\n"

	key := must(hex.DecodeString(strings.TrimSpace(string(file("ann.key")))))
	signing := ed25519.NewKeyFromSeed(expand(key, "envofs signing key", 32)).Public().(ed25519.PublicKey)
	private := must(ecdh.X25519().NewPrivateKey(expand(key, "envofs wrapping key", 32)))
	wrapping := private.PublicKey().Bytes()
	public := slices.Concat(signing, wrapping)
	identity := "envofs1" + b32(slices.Concat(public, hash(string(public))[:6]))
	locator := b64(hash(head + string(wrapping)))[:16]
	vector("the key", hex.EncodeToString(key))
	vector("the signing key", hex.EncodeToString(signing))
	vector("the wrapping key", hex.EncodeToString(wrapping))
	vector("the identity", identity)

	clearPart, sealed, _ := bytes.Cut(file("v2/envofs.members"), []byte("sealed\n"))
	vector("the start of the envelope", string(clearPart))
	wraps := string(clearPart[bytes.Index(clearPart, []byte("wrap ")):])
	_, rest, _ := strings.Cut(wraps, "wrap "+locator+" ")
	wrapped := must(fromB64(strings.Fields(rest)[0]))
	environmentKey := must(hpke.Open(must(hpke.NewDHKEMPrivateKey(private)), hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(head), wrapped))
	vector("the environment's key", hex.EncodeToString(environmentKey))

	gcm := must(cipher.NewGCM(must(aes.NewCipher(expand(environmentKey, "envofs vault", 32)))))
	history := string(must(gcm.Open(nil, sealed[:12], sealed[12:], []byte(head))))
	vector("the changes", history)
	wantLine := func(change string, words ...any) {
		if line := fmt.Sprintln(words...); !strings.Contains(change, line) {
			t.Errorf("the change lacks %q", line)
		}
	}
	var change, id string
	for history != "" {
		body, rest, _ := strings.Cut(history, "signature ")
		signature, rest, _ := strings.Cut(rest, "\n")
		change, history = history[:len(history)-len(rest)], rest
		if !ed25519.Verify(signing, []byte(head+body), must(fromB64(signature))) {
			t.Error("a change's signature does not match")
		}
		if id == "" {
			wantLine(change, "succeeds", hex.EncodeToString(expand(key, "envofs alias members succession acme/team "+identity, 16)), locator)
		} else {
			wantLine(change, "after", id)
		}
		id = "list1" + b32(hash(head+change))
	}
	wantLine(change, "key", hex.EncodeToString(expand(environmentKey, "envofs alias members key", 16)), b64(hash(wraps)))
	vector("the name of the list", id)

	statement := fmt.Sprintf("envofs-signature-v1\nby %s\nmembers %s\n", identity, id)
	for _, path := range []string{"manifest.json", "secrets.enc", "version.enc"} {
		statement += fmt.Sprintf("file %x %s\x00", hash(string(file("v2/"+path))), path)
	}
	skill := file("v2/skills/deploy/SKILL.md")
	index := slices.Concat(binary.BigEndian.AppendUint32([]byte("SKILL.md\x00\x00"), uint32(len(skill))), hash(string(skill)))
	statement += fmt.Sprintf("skill %x deploy\x00", hash(string(index)))
	vector("the statement", strings.ReplaceAll(statement, "\x00", "␀\n"))
	vector("the basis", fmt.Sprintf(`"signer":"%x","statement":"%x"`, hash(identity)[:12], hash(statement)))
	line := string(file("v2/envofs.signature"))
	vector("the signature", line)
	if !ed25519.Verify(signing, []byte(statement), must(fromB64(strings.Fields(line)[2]))) {
		t.Error("the version's signature does not match")
	}
}
