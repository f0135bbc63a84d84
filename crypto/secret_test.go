package crypto

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestSecretsAndKeysCannotBePrinted(t *testing.T) {
	plain := bytes.Repeat([]byte("Z"), keySize)
	var secret Secret
	secret.Write(plain)
	key, _ := ParseKey(fmt.Appendf(nil, "%x", plain), "a test")
	type unexported struct {
		secret    Secret
		secretPtr *Secret
		key       Key
		keyPtr    *Key
		sealed    Sealed
	}
	for _, value := range []any{secret, &secret, key, *key, []*Key{key}, unexported{secret, &secret, *key, key, Seal(plain)}} {
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%c", "%p"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		for _, form := range []string{"ZZZZ", "Z Z Z Z", "5a5a5a5a5a", "90 90 90 90", "0x5a, 0x5a, 0x5a, 0x5a", "WlpaWlpa"} {
			if strings.Contains(out.String(), form) {
				t.Errorf("%T shows as %s", value, out.String())
			}
		}
	}
	for _, value := range []any{secret, &secret, key, *key, struct{ Key *Key }{key}} {
		for _, marshal := range []func(any) ([]byte, error){json.Marshal, xml.Marshal} {
			if text, err := marshal(value); err == nil {
				t.Errorf("%T marshals to %s", value, text)
			}
		}
	}
}

func TestSecretBehavesAsAWipedByteSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var secret Secret
		defer secret.Close()
		var want []byte
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				part := bytes.Repeat([]byte{rapid.ByteMin(1).Draw(t, "byte")}, rapid.IntRange(0, 9000).Draw(t, "size"))
				secret.Write(part)
				want = append(want, part...)
			},
			"extend": func(t *rapid.T) {
				n := rapid.IntRange(0, 9000).Draw(t, "size")
				secret.Extend(n)
				want = append(want, make([]byte, n)...)
			},
			"truncate": func(t *rapid.T) {
				want = want[:rapid.IntRange(0, len(want)).Draw(t, "size")]
				secret.Truncate(len(want))
			},
			"close": func(*rapid.T) { secret.Close(); want = nil },
			"": func(t *rapid.T) {
				if !bytes.Equal(secret.Bytes(), want) {
					t.Fatal("the content differs")
				}
			},
		})
	})
}

func TestReadSecretStopsAtItsLimit(t *testing.T) {
	const limit = 1 << 20
	text := strings.Repeat("x", limit)
	for _, r := range []io.Reader{iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))} {
		if got, err := ReadSecret(r, limit); err != nil || string(got.Bytes()) != text {
			t.Errorf("input at the limit gave %v", err)
		}
	}
	if _, err := ReadSecret(iotest.DataErrReader(strings.NewReader(text+"x")), limit); !errors.Is(err, ErrTooLong) {
		t.Errorf("one byte more gave %v", err)
	}
	if _, err := ReadSecret(iotest.ErrReader(io.ErrClosedPipe), limit); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failing reader gave %v", err)
	}
}

func TestKeyIsExactly64HexDigits(t *testing.T) {
	digits := strings.Repeat("0a", keySize)
	for _, text := range []string{digits, " \t" + digits + "\r\n", strings.ToUpper(digits), "\uFEFF" + digits} {
		if key, err := ParseKey([]byte(text), ""); err != nil || string(key.Hex().Bytes()) != digits {
			t.Errorf("%q gave %v", text, err)
		}
	}
	for _, text := range []string{"", digits[1:], digits + "0", digits[1:] + "g", "0x" + digits} {
		if _, err := ParseKey([]byte(text), ""); err != ErrMalformedKey { //nolint:errorlint // a wrapped error could quote the key
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestSealingHidesEqualContentButSumsIt(t *testing.T) {
	plain := bytes.Repeat([]byte("CANARY"), 10)
	a, b := Seal(plain), Seal(plain)
	if bytes.Equal(a.ciphertext, b.ciphertext) || bytes.Contains(a.ciphertext, []byte("CANARY")) {
		t.Errorf("the ciphertexts are %x and %x", a.ciphertext, b.ciphertext)
	}
	if a.Sum() != b.Sum() || a.Sum() == Seal(plain[1:]).Sum() {
		t.Error("the sums do not follow the content")
	}
	if err := iotest.TestReader(a.Reader(), plain); err != nil {
		t.Error(err)
	}
}

func TestSealedContentKeepsItsBufferAlive(t *testing.T) {
	want := bytes.Repeat([]byte("CANARY"), 500_000)
	buffer, err := NewBuffer(len(want) + 5000)
	if err != nil {
		t.Fatal(err)
	}
	copy(buffer.Bytes(), want)
	buffer.Truncate(len(want))
	sealed := buffer.Seal(buffer.Bytes())
	if bytes.Contains(buffer.Bytes(), []byte("CANARYCANARY")) {
		t.Error("the buffer still holds the plaintext")
	}
	for range 3 {
		runtime.GC()
	}
	if got, _ := io.ReadAll(sealed.Reader()); !bytes.Equal(got, want) {
		t.Error("the content differs")
	}
}
