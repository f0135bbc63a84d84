package project

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/envofs/envofs/internal/message"
)

const whole = `# A comment.
source = "acme/dev"
registry = "https://packs.example.com"
harness = ["claude", "codex"]
require = ["STRIPE_KEY"]
`

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := Settings{Source: "acme/dev", Registry: "https://packs.example.com", Harness: []string{"claude-code", "codex"}, Require: []string{"STRIPE_KEY"}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(whole)
	for name, text := range map[string]string{
		"plain": whole, "BOM": "\uFEFF" + whole, "CRLF": strings.ReplaceAll(whole, "\n", "\r\n"), "UTF-16": wide, "written": string(want.text()),
	} {
		if got, err := parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakeIsNamedWithItsLineAndNoValue(t *testing.T) {
	const start = "source = 'acme/dev'\n"
	for text, want := range map[string]string{
		start + "STRIPE_KEY = 'CANARY'":                `line 2: "STRIPE_KEY" is no setting`,
		start + "\n[env]\nA = 'CANARY'":                `line 3: "env" is no setting`,
		start + "harness = 'CANARY'":                   `line 2: the value has the wrong type or form; write it as in: harness = [`,
		start + "require = [1]":                        "line 2: the value has the wrong type",
		start + "require = [\n  'A',\n  7,\n]":         "line 4",
		start + "registry = https://CANARY":            "line 2: the value has the wrong type or form",
		start + "source = 'CANARY/x'":                  "line 2: a setting is there for the second time",
		start + "STRIPE_KEY=CANARY":                    "line 2",
		start + "<<<<<<< CANARY":                       "line 2, column 1: it is not TOML",
		start + "registry = 'https://u:CANARY@h'":      "secret value",
		start + "registry = 'packs.example.com'":       "not an http or https URL",
		start + "harness = ['clod']":                   `the harness "clod" is unknown`,
		start + "require = ['A=CANARY']":               "not the name of a variable",
		start + "require = ['ghp_CANARY012345678901']": "secret value",
		"source\u00a0= 'acme/dev'":                     "line 1 has a no-break space",
		"source = 3":                                   "line 1: the value has the wrong type",
		"":                                             "names no source",
	} {
		_, err := parse([]byte(text))
		if err == nil {
			t.Errorf("%q was accepted", text)
		} else if got := err.Error() + "; " + message.HintOf(err); !strings.Contains(got, want) || strings.Contains(got, "CANARY") {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func FuzzProjectFile(f *testing.F) {
	f.Add([]byte(whole))
	f.Add([]byte("harness = [\r\n1]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		settings, err := parse(text)
		if err != nil {
			return
		}
		if again, err := parse(settings.text()); err != nil || !reflect.DeepEqual(again.Rows(), settings.Rows()) {
			t.Errorf("%+v became %+v, %v", settings, again, err)
		}
	})
}
