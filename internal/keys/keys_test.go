package keys

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/testenv"
)

func digits(digit string) string { return strings.Repeat(digit, 64) }

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantKey(t *testing.T, keyFile, origin, want string) {
	t.Helper()
	key, err := Load(keyFile)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(key.Hex().Bytes()); got != want || key.Origin != origin {
		t.Errorf("got %s from %s, want %s from %s", got, key.Origin, want, origin)
	}
}

func TestEachSourceWinsOverTheOnesAfterIt(t *testing.T) {
	home := testenv.Home(t)
	t.Setenv("CREDENTIALS_DIRECTORY", filepath.Join(home, "credentials"))
	wantKey(t, "", write(t, masterPath(), digits("1")+"\n"), digits("1"))

	write(t, recordPath(), `{"format":"envofs-key-v1","keychain":{"account":"a"}}`)
	if origin, err := Locate(""); origin != "the keychain" || err != nil {
		t.Errorf("got %q, %v", origin, err)
	}

	wantKey(t, "", write(t, filepath.Join(home, "credentials/envofs.key"), digits("2")), digits("2"))
	t.Setenv("ENVO_KEY", " "+digits("3")+"\r\n")
	wantKey(t, "", "ENVO_KEY", digits("3"))
	file := write(t, filepath.Join(home, digits("f")), digits("4"))
	wantKey(t, file, file, digits("4"))
}

func TestLoadNeverCreatesAKey(t *testing.T) {
	home := testenv.Home(t)
	if _, err := Load(""); !errors.Is(err, ErrNone) || !strings.Contains(message.HintOf(err), "envofs keygen") {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(home); len(entries) > 0 {
		t.Errorf("HOME now holds %v", entries)
	}
}

func TestMalformedKeyIsNamedAndNotPassedOver(t *testing.T) {
	testenv.Home(t)
	write(t, masterPath(), digits("1"))
	for _, text := range []string{"CANARY", digits("a")[1:], digits("a") + "a", `"` + digits("a") + `"`, strings.Repeat("a", 5000)} {
		t.Setenv("ENVO_KEY", text)
		origin, err := Locate("")
		if origin != "ENVO_KEY" || !errors.Is(err, crypto.ErrMalformedKey) || strings.Contains(err.Error(), text[:6]) {
			t.Errorf("%.10s: got %q, %v", text, origin, err)
		}
	}
	if _, err := Load("/dev/zero"); !errors.Is(err, crypto.ErrMalformedKey) {
		t.Errorf("an endless file gave %v", err)
	}
}

func TestKeyGivenAsThePathIsNotEchoed(t *testing.T) {
	for _, text := range []string{digits("a"), digits("a")[3:], "ENVO_KEY=" + digits("a") + "\n"} {
		origin, err := Locate(text)
		if err == nil || strings.Contains(origin+err.Error()+message.HintOf(err), "aaaa") {
			t.Errorf("got %q, %v", origin, err)
		}
	}
}
