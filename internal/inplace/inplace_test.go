package inplace

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func TestStringsAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text")
		var ours bytes.Buffer
		var got string
		WriteString(&ours, []byte(want))
		if err := json.Unmarshal(ours.Bytes(), &got); err != nil || got != want {
			t.Fatalf("%s reads as %q, %v", &ours, got, err)
		}
		theirs, _ := json.Marshal(map[string]string{"key": want})
		if object, err := Read(theirs, "", nil); err != nil || string(object.Get("key")) != want {
			t.Fatalf("got %q, %v", object.Get("key"), err)
		}
	})
}

func TestEscapesAreDecodedOverThemselves(t *testing.T) {
	for text, want := range map[string]string{
		`\"\\\/\b\f\n\r\t`: "\"\\/\b\f\n\r\t",
		`\u00e9\u001B`:     "é\x1b",
		`\ud83d\udd11`:     "🔑",
		`\ud83dx\udd11`:    "\uFFFDx\uFFFD",
		`\d\u12\uzzzz\`:    `\d\u12\uzzzz\`,
		`\\n`:              `\n`,
	} {
		buffer := []byte(text)
		if got := AppendUnescaped(buffer[:0], buffer); string(got) != want || &got[0] != &buffer[0] {
			t.Errorf("%s gave %q", text, got)
		}
	}
}

func TestReadTakesTheListAndPassesOverTheRest(t *testing.T) {
	text := `{"other":[{"a":"no"}],"l\u0069st":[{"a":"1","x":{"a":"no"},"y":["no"]},{"b":2,"a":null},{"a":"no","a":"3"}],
		"nested":{"list":[{"a":"no"}],"n":0},"n":7,"empty":""}`
	var got []string
	top, err := Read([]byte(text), "list", func(o Object) error {
		got = append(got, string(o.Get("a"))+"/"+string(o.Get("b")))
		return nil
	})
	if err != nil || !slices.Equal(got, []string{"1/", "/2", "3/"}) {
		t.Fatalf("got %q, %v", got, err)
	}
	if string(top.Get("n")) != "7" || top.Get("empty") == nil || top.Get("a") != nil {
		t.Errorf("the top is %v", top)
	}
}

func TestReadStopsAtTheCallersError(t *testing.T) {
	calls := 0
	_, err := Read([]byte(`{"list":[{},{}]}`), "list", func(Object) error { calls++; return io.ErrNoProgress })
	if calls != 1 || !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestReadRefusesWhatIsNotOneBoundedObject(t *testing.T) {
	for _, text := range []string{
		"", "[]", `"a"`, "{", `{"a":"b`, `{"a":CANARY}`, `{"a":[}]`, "{}{}", "{}}", "{} x",
		`{"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + "}",
		"{" + strings.Repeat(`"a":1,`, 1000) + `"a":1}`,
		`{"list":[{` + strings.Repeat(`"a":1,`, 1000) + `"a":1}]}`,
	} {
		if _, err := Read([]byte(text), "list", func(Object) error { return nil }); !errors.Is(err, errSyntax) {
			t.Errorf("%.30s gave %v", text, err)
		}
	}
}

func FuzzParseAndReadAgreeWithTheStandardLibrary(f *testing.F) {
	f.Add(`{"a":"x\n","list":[{"a":"1","b":[{"a":2}]},3],"c":{"a":null}}`)
	f.Add(`{"a":[}]`)
	f.Fuzz(func(t *testing.T, text string) {
		root := Parse([]byte(text))
		top, readErr := Read([]byte(text), "list", func(Object) error { return nil })
		var want map[string]json.RawMessage
		if json.Unmarshal([]byte(text), &want) != nil || want == nil {
			if root.IsObject() {
				t.Fatal("Parse took what is no JSON object")
			}
			return
		}
		if len(text) > 2*maxDepth || strings.Contains(text, `\u`) {
			return // it may be over a limit, or spell a key another way
		}
		if !root.IsObject() || readErr != nil || !bytes.Equal(root.Get("a").Raw, want["a"]) {
			t.Fatalf("a is %s, want %s; Read gave %v", root.Get("a").Raw, want["a"], readErr)
		}
		var decoded string
		if root.Get("a").IsString() && utf8.ValidString(text) && json.Unmarshal(want["a"], &decoded) == nil && string(top.Get("a")) != decoded {
			t.Fatalf("Read gave %q, want %q", top.Get("a"), decoded)
		}
	})
}
