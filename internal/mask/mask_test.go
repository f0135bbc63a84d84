package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// matcher takes names and values in turn.
func matcher(t testing.TB, pairs ...string) *Matcher {
	var secrets []Secret
	for pair := range slices.Chunk(pairs, 2) {
		secrets = append(secrets, Secret{Name: pair[0], Value: []byte(pair[1])})
	}
	m := New(secrets)
	t.Cleanup(m.Close)
	return m
}

// masked writes each part in turn. Time stands still, so no wait runs out.
func masked(t *testing.T, m *Matcher, parts ...string) string {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		w := m.NewWriter(&out)
		for _, part := range parts {
			if _, err := io.WriteString(w, part); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	})
	return out.String()
}

func expectAtEverySplit(t *testing.T, m *Matcher, text, want string) {
	t.Helper()
	for i := range len(text) {
		if got := masked(t, m, text[:i], text[i:]); got != want {
			t.Fatalf("%q split at %d:\n got %q\nwant %q", text, i, got, want)
		}
	}
	if got := masked(t, m, strings.Split(text, "")...); got != want {
		t.Fatalf("%q in single characters:\n got %q\nwant %q", text, got, want)
	}
}

func findings(t testing.TB, m *Matcher, r io.Reader) (all []Finding) {
	if err := m.NewFinder().Find(r, func(f Finding) { all = append(all, f) }); err != nil {
		t.Fatal(err)
	}
	return all
}

func inJSON(s string) string {
	text, _ := json.Marshal(s)
	return string(text[1 : len(text)-1])
}

func wrap(text string, width int, lineEnd string) string {
	return string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), width)), []byte(lineEnd)))
}

func TestEveryFormIsMaskedAtEverySplit(t *testing.T) {
	const value = "p@ss w/rd+<é>\"😀\"\n~*'two'???"
	m := matcher(t, "KEY", value)
	for name, form := range map[string]string{
		"plain":               value,
		"terminal":            strings.ReplaceAll(value, "\n", "\r\n"),
		"echo without quotes": strings.ReplaceAll(value, "\n", " "),
		"Go JSON":             inJSON(value),
		"JavaScript JSON":     `p@ss w/rd+<é>\"😀\"\n~*'two'???`,
		"JSON in JSON":        `p@ss w/rd+<é>\\\"😀\\\"\\n~*'two'???`,
		"terminal in JSON":    `p@ss w/rd+<é>\"😀\"\r\n~*'two'???`,
		"Python JSON":         `p@ss w/rd+<\u00e9>\"\ud83d\ude00\"\n~*'two'???`,
		"PHP JSON":            `p@ss w\/rd+<\u00e9>\"\ud83d\ude00\"\n~*'two'???`,
		"Go query":            url.QueryEscape(value),
		"Go segment":          url.PathEscape(value),
		"Go path":             (&url.URL{Path: value}).EscapedPath(),
		"Go password":         url.UserPassword("", value).String()[1:],
		"encodeURIComponent":  "p%40ss%20w%2Frd%2B%3C%C3%A9%3E%22%F0%9F%98%80%22%0A~*'two'%3F%3F%3F",
		"Python quote":        "p%40ss%20w/rd%2B%3C%C3%A9%3E%22%F0%9F%98%80%22%0A~%2A%27two%27%3F%3F%3F",
		"base64":              base64.StdEncoding.EncodeToString([]byte(value)),
		"base64 for URLs":     base64.RawURLEncoding.EncodeToString([]byte(value)),
	} {
		t.Run(name, func(t *testing.T) {
			expectAtEverySplit(t, m, "some text before: "+form+", and after\n", "some text before: <envofs:KEY>, and after\n")
		})
	}
}

func TestValueInsideLongerBase64IsMasked(t *testing.T) {
	const value = "sk-live-???>>>0123456789abcdefghij"
	m := matcher(t, "KEY", value)
	for before := range 130 {
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := alphabet.EncodeToString([]byte(strings.Repeat("x", before) + value + "and the rest"))
			want := text[:(8*before+5)/6] + "<envofs:KEY>" + text[8*(before+len(value))/6:]
			for _, width := range []int{60, 64, 76, 1000} {
				for _, lineEnd := range []string{"\n", "\r\n", `\n`, `\r\n`} {
					parts := strings.Split(wrap(wrap(text, width, lineEnd), 1+before, "|"), "|")
					if got := masked(t, m, parts...); strings.ReplaceAll(got, lineEnd, "") != want {
						t.Fatalf("after %d bytes, wrapped at %d:\n got %q\nwant %q", before, width, got, want)
					}
				}
			}
		}
	}
}

func TestValueOfSeveralLinesIsMaskedWhateverPrecedesIt(t *testing.T) {
	long := strings.Repeat("Ab3/", 16)
	for _, value := range []string{"first\nsecond", "-----BEGIN KEY-----\n" + long + "\n" + long + "\n-----END KEY-----"} {
		m := matcher(t, "KEY", value+"\n")
		for _, before := range []string{"", long, long + "\n", long[:57]} {
			for _, form := range []string{value, inJSON(value), strings.ReplaceAll(value, "\n", "\r\n"), base64.StdEncoding.EncodeToString([]byte(value))} {
				expectAtEverySplit(t, m, before+form+"\n", before+"<envofs:KEY>\n")
			}
		}
	}
}

func TestOverlappingValuesLeaveNoPiece(t *testing.T) {
	m := matcher(t, "A", "aaaabbbbcccc", "B", "bbbbccccdddd", "URL", "db://aaaabbbbcccc@host", "Z", "zzzzzzzz")
	for text, want := range map[string]string{
		"(aaaabbbbccccdddd)":       "(<envofs:A><envofs:B>)",
		"db://aaaabbbbcccc@host.":  "<envofs:URL>.",
		"db://aaaabbbbcccc@other":  "db://<envofs:A>@other",
		"aaaabbbbccccaaaabbbbcccc": "<envofs:A><envofs:A>",
		"(zzzzzzzzzzzzzzzzzzzzz)":  "(<envofs:Z>)",
		"aaaaaaaabbbbcccc":         "aaaa<envofs:A>",
	} {
		expectAtEverySplit(t, m, text, want)
	}
}

func TestShortValuesAndNearMissesAreLeftAlone(t *testing.T) {
	if m := matcher(t, "A", "1", "B", "true", "C", "8080", "D", "1234567"); len(m.exact.forms) > 0 {
		t.Error("short values are looked for")
	}
	text := "1234\n5678 1234567 \x00\xff" + strings.Repeat("QUJD", 19) + "\r\n\\n\n1234"
	expectAtEverySplit(t, matcher(t, "PIN", "12345678"), text, text)
}

// On two letters, values overlap, nest and repeat in every way.
func TestAgreesWithPlainSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = "....:"[random.IntN(5)]
		}
		return string(text)
	}
	for range 500 {
		text := word(200)
		covered, wantNames := make([]bool, len(text)), map[string]bool{}
		var pairs []string
		for _, name := range []string{"A", "B", "C", "D"} {
			value := word(8 + random.IntN(10))
			pairs = append(pairs, name, value)
			for i := range text {
				if strings.HasPrefix(text[i:], value) {
					copy(covered[i:], slices.Repeat([]bool{true}, len(value)))
					wantNames[name] = true
				}
			}
		}
		var want []byte
		for i := range text {
			if !covered[i] {
				want = append(want, text[i])
			}
		}
		m := matcher(t, pairs...)
		whole := masked(t, m, text)
		if got := strings.NewReplacer("<envofs:A>", "", "<envofs:B>", "", "<envofs:C>", "", "<envofs:D>", "").Replace(whole); got != string(want) {
			t.Fatalf("%q in %q: got %q", pairs, text, whole)
		}
		if got := masked(t, m, strings.Split(wrap(text, 1+random.IntN(30), "|"), "|")...); got != whole {
			t.Fatalf("%q in %q: %q in parts, but %q whole", pairs, text, got, whole)
		}
		gotNames := map[string]bool{}
		for _, f := range findings(t, m, strings.NewReader(text)) {
			gotNames[f.Name] = true
		}
		if !reflect.DeepEqual(gotNames, wantNames) {
			t.Fatalf("%q in %q: found %v", pairs, text, gotNames)
		}
	}
}

func TestOnlyAPossibleStartIsHeldBackAndNotForEver(t *testing.T) {
	m := matcher(t, "KEY", "sk-0123456789")
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		w := m.NewWriter(&out)
		expect := func(text string, pause time.Duration, want string) {
			t.Helper()
			_, _ = io.WriteString(w, text)
			time.Sleep(pause)
			w.mu.Lock()
			defer w.mu.Unlock()
			if got := string(out.Next(out.Len())); got != want {
				t.Fatalf("after %q and %v: got %q, want %q", text, pause, got, want)
			}
		}
		expect("two keys\n", 0, "two keys\n")
		expect("sk-0123456789", 0, "<envofs:KEY>")
		expect("sk-01234", 5*time.Second, "")
		expect("56789", 0, "<envofs:KEY>")
		expect("say yes", 0, "say ye")
		expect("", 200*time.Millisecond, "s")
		expect("k-0123456789!", 0, "<envofs:KEY>!")
		expect("sk-012345678", time.Minute, "sk-012345678")
		if got := w.Masked(); !slices.Equal(got, []string{"KEY"}) {
			t.Errorf("Masked() = %q", got)
		}
	})
}

func TestWriterReportsAFailedWrite(t *testing.T) {
	r, dst := io.Pipe()
	r.Close()
	if _, err := io.WriteString(matcher(t, "KEY", "sk-0123456789").NewWriter(dst), "text\n"); err != io.ErrClosedPipe { //nolint:errorlint // it is passed on as it is
		t.Errorf("got %v", err)
	}
}

func TestFinderGivesEachNameOncePerLine(t *testing.T) {
	m := matcher(t, "PEM", "one\ntwo\nthree", "PASS", "hunter2hunter2", "SAME", "hunter2hunter2", "URL", "db://u:hunter2hunter2")
	wrapped := wrap(base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", 108)+"one\ntwo\nthree")), 76, "\n")
	text := "\n\x00one\ntwo\nthree\ndb://u:hunter2hunter2 hunter2hunter2\n" + wrapped
	want := []Finding{{"PEM", 2, 2}, {"URL", 5, 16}, {"PASS", 5, 23}, {"SAME", 5, 23}, {"PEM", 7, 198}}
	for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		if got := findings(t, m, r); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

// A search that went back over the text would need hours for this.
func TestLongRepetitiveValuesTakeLinearTime(t *testing.T) {
	run := strings.Repeat("a", 128<<10)
	if testing.Short() {
		run = run[:4<<10]
	}
	pairs := []string{"ALMOST", run + "b", "RUN", run}
	for i := range 2000 {
		pairs = append(pairs, fmt.Sprint("SHORT", i), run[:8+i])
	}
	m, text := matcher(t, pairs...), strings.Repeat(run, 8)
	if got := masked(t, m, strings.Split(wrap(text, 16, "|"), "|")...); got != "<envofs:RUN>" {
		t.Errorf("got %.100q", got)
	}
	if got := findings(t, m, strings.NewReader(text)); len(got) != 2001 {
		t.Errorf("got %d findings", len(got))
	}
}

func allRandom(value []byte, _ func([]byte, Divider)) Layout {
	return Layout{Random: []Range{{0, len(value)}}}
}
