package crypto

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func testKey(t testing.TB) *Key {
	t.Helper()
	text, err := os.ReadFile(testenv.Fixture("test.key"))
	if err != nil {
		t.Fatal(err)
	}
	key, err := ParseKey(text, "test.key")
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// wireBox is a box as the standard library reads and writes it.
type wireBox struct {
	Data   []byte `json:"data"`
	Tag    []byte `json:"tag"`
	IV     []byte `json:"iv"`
	Format string `json:"format"`
}

func standardGCM(key *Key) cipher.AEAD {
	block, _ := aes.NewCipher(key.raw.Bytes())
	gcm, _ := cipher.NewGCM(block)
	return gcm
}

func openText(text []byte, key *Key, context string) ([]byte, error) {
	box, err := ParseBox(bytes.Clone(text))
	if err != nil {
		return nil, err
	}
	return box.Open(key, context)
}

// content has every length around the block sizes of AES and of SIMD base64.
var content = rapid.Custom(func(t *rapid.T) []byte {
	size := rapid.IntRange(0, 700).Draw(t, "size")
	return rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "content")
})

func TestStandardLibraryOpensWhatIsSealed(t *testing.T) {
	key := NewKey()
	rapid.Check(t, func(t *rapid.T) {
		plain, context := content.Draw(t, "plain"), rapid.SampledFrom([]string{"", "envo:pack:a/b/v1"}).Draw(t, "context")
		box := SealBox(key, context, bytes.Clone(plain))
		for _, text := range [][]byte{box.Compact(), box.Indented()} {
			var wire wireBox
			if err := json.Unmarshal(text, &wire); err != nil {
				t.Fatal(err)
			}
			got, err := standardGCM(key).Open(nil, wire.IV, append(wire.Data, wire.Tag...), []byte(context))
			if err != nil || !bytes.Equal(got, plain) || (wire.Format == formatBound) != (context != "") {
				t.Fatalf("%s gave %x, %v", text, got, err)
			}
		}
	})
}

func TestAnyRangeOfAnotherWritersBoxIsWhatGCMGives(t *testing.T) {
	key := NewKey()
	rapid.Check(t, func(t *rapid.T) {
		iv := rapid.SliceOfN(rapid.Byte(), ivSize, ivSize).Draw(t, "iv")
		sealed := standardGCM(key).Seal(nil, iv, content.Draw(t, "plain"), []byte("context"))
		want, _ := standardGCM(key).Open(nil, iv, sealed, []byte("context"))
		text, _ := json.Marshal(wireBox{sealed[:len(want)], sealed[len(want):], iv, formatBound})
		if rapid.Bool().Draw(t, "escape slashes") {
			text = bytes.ReplaceAll(text, []byte("/"), []byte(`\/`))
		}
		plain, err := openText(text, key, "context")
		if err != nil {
			t.Fatal(err)
		}
		offset, length := rapid.IntRange(0, len(want)+20).Draw(t, "offset"), rapid.IntRange(1, 800).Draw(t, "length")
		got, reference := make([]byte, length), make([]byte, length)
		n, err := Seal(plain).ReadAt(got, int64(offset))
		wantN, wantErr := bytes.NewReader(want).ReadAt(reference, int64(offset))
		if n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, reference) {
			t.Fatalf("got %d, %v, %x; want %d, %v, %x", n, err, got, wantN, wantErr, reference)
		}
	})
}

func TestBoundBoxNeedsItsKeyAndContext(t *testing.T) {
	key := NewKey()
	text := SealBox(key, "here", []byte("plain")).Compact()
	downgraded := bytes.Replace(text, []byte(formatBound), []byte(formatUnbound), 1)
	for name, open := range map[string]func() ([]byte, error){
		"another key":     func() ([]byte, error) { return openText(text, NewKey(), "here") },
		"another context": func() ([]byte, error) { return openText(text, key, "there") },
		"no context":      func() ([]byte, error) { return openText(text, key, "") },
		"relabelled v1":   func() ([]byte, error) { return openText(downgraded, key, "here") },
	} {
		if got, err := open(); got != nil || !errors.Is(err, ErrMismatch) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestUnboundBoxIgnoresTheContext(t *testing.T) {
	key := NewKey()
	text := append([]byte("\uFEFF"), SealBox(key, "", []byte("plain")).Indented()...)
	if got, err := openText(text, key, "anywhere"); string(got) != "plain" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNoFlippedBitOrTruncationChangesThePlaintext(t *testing.T) {
	key, plain := NewKey(), strings.Repeat("plain", 30)
	text := SealBox(key, "here", []byte(plain)).Compact()
	for i := range text {
		if _, err := openText(text[:i], key, "here"); err == nil {
			t.Errorf("the first %d bytes opened", i)
		}
		for bit := range 8 {
			text[i] ^= 1 << bit
			// Base64 has spare bits before its padding, which carry nothing.
			if got, err := openText(text, key, "here"); err == nil && string(got) != plain {
				t.Errorf("bit %d of byte %d gave %q", bit, i, got)
			}
			text[i] ^= 1 << bit
		}
	}
}

func TestEverySealHasItsOwnIV(t *testing.T) {
	key := NewKey()
	if a, b := SealBox(key, "", nil), SealBox(key, "", nil); bytes.Equal(a.iv, b.iv) {
		t.Errorf("both have %x", a.iv)
	}
}

func TestMalformedBoxIsNamedAndNotQuoted(t *testing.T) {
	iv, tag := base64.StdEncoding.EncodeToString(make([]byte, 12)), base64.StdEncoding.EncodeToString(make([]byte, 16))
	box := func(format, iv, tag, data string) string {
		return fmt.Sprintf(`{"format":%q,"iv":%q,"tag":%q,"data":%s}`, format, iv, tag, data)
	}
	for text, want := range map[string]string{
		"A=CANARY\n":                              "not a JSON object",
		`{"token":"CANARY"}`:                      "not a SecretBox",
		box("envo-secretbox-v3", iv, tag, `""`):   "envo-secretbox-v3",
		box(formatBound, "CANARY", tag, `""`):     "iv is not 12 bytes",
		box(formatBound, iv, tag[:16], `""`):      "tag is not 16 bytes",
		box(formatBound, iv, tag, `"CANARY!!"`):   "data is not base64",
		box(formatBound, iv, tag, `null`):         "data is not base64",
		box(formatBound, iv, tag, `""`) + `{"a"}`: "not a JSON object",
	} {
		if _, err := ParseBox([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzParseBox holds the in-place reader to the standard library's.
func FuzzParseBox(f *testing.F) {
	key := testKey(f)
	f.Add(SealBox(key, "", bytes.Repeat([]byte("plain"), 40)).Compact())
	f.Add(bytes.ReplaceAll(SealBox(key, "here", make([]byte, 100)).Indented(), []byte("/"), []byte(`\/`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		box, err := ParseBox(bytes.Clone(text))
		var fields map[string]any
		if err != nil || json.Unmarshal(text, &fields) != nil {
			return
		}
		if data, ok := fields["data"].(string); ok {
			want, err := base64.StdEncoding.DecodeString(data)
			if got := box.sealed[:len(box.sealed)-Overhead]; err != nil || !bytes.Equal(got, want) {
				t.Fatalf("got %x, want %x, %v", got, want, err)
			}
		}
		_, _ = box.Open(key, "here")
	})
}

func TestBoxTextIsTheSameInPiecesOfAnySize(t *testing.T) {
	for size := range 8 {
		box := SealBox(NewKey(), "", bytes.Repeat([]byte("x"), 60+size))
		whole := box.Compact()
		for step := 1; step < 12; step++ {
			var got bytes.Buffer
			if _, err := io.CopyBuffer(struct{ io.Writer }{&got}, box.CompactReader(), make([]byte, step)); err != nil || !bytes.Equal(got.Bytes(), whole) {
				t.Fatalf("in pieces of %d: %q, %v", step, got.Bytes(), err)
			}
		}
	}
}
