package keys

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
)

func secret(text string) *crypto.Secret {
	s := new(crypto.Secret)
	s.WriteString(text)
	return s
}

func readFixture(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/passphrase-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Users have files like this one, so every release must open it.
func TestFirstPassphraseFormatStillOpens(t *testing.T) {
	testenv.Home(t)
	var r record
	if err := json.Unmarshal([]byte(readFixture(t)), &r); err != nil {
		t.Fatal(err)
	}
	want, _ := Load(testenv.Fixture("test.key"))
	if got, err := r.Passphrase.unwrap(secret("correct horse 合言葉")); err != nil || !got.Equal(want) {
		t.Errorf("got another key, or %v", err)
	}
	if _, err := r.Passphrase.unwrap(secret("correct horse")); err == nil {
		t.Error("a wrong passphrase opened it")
	}
	write(t, recordPath(), readFixture(t))
	if origin, err := Locate(""); err != nil || !strings.HasSuffix(origin, "key.json (passphrase)") {
		t.Errorf("got %q, %v", origin, err)
	}
}

func TestDamagedRecordIsRefusedBeforeAnyPromptOrOtherKey(t *testing.T) {
	testenv.Home(t)
	write(t, masterPath(), digits("1"))
	good := readFixture(t)
	for text, want := range map[string]string{
		"":                           "damaged",
		good[:len(good)/2]:           "damaged",
		`{"format":"envofs-key-v1"}`: "damaged",
		strings.Replace(good, "envofs-key-v1", "envofs-key-v2", 1): "envofs-key-v2",
		strings.Replace(good, "65536", "4000000000", 1):            "damaged",
		strings.Replace(good, `"passes": 3`, `"passes": 0`, 1):     "damaged",
		strings.Replace(good, `"lanes": 4`, `"lanes": 0`, 1):       "damaged",
		strings.Replace(good, "argon2id", "scrypt", 1):             "damaged",
		strings.Replace(good, `"iv"`, `"vi"`, 1):                   "damaged",
	} {
		write(t, recordPath(), text)
		if _, err := Load(""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
