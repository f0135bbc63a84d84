package mask

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	token  = "Zq8vK2mXw4Lp7RtY9cNb3HsJ6dFg1AeU5oWi0TyE"
	prefix = "a-public-prefix-of-many-tokens:"
)

// partsMatcher looks for prefix+token, of which token is random.
func partsMatcher(t testing.TB) *Matcher {
	m := New([]Secret{{Name: "KEY", Value: []byte(prefix + token), Divide: func(value []byte, _ func([]byte, Divider)) Layout {
		return Layout{Random: []Range{{len(prefix), len(value)}}, Lead: len(prefix)}
	}}})
	t.Cleanup(m.Close)
	return m
}

func TestPartIsMaskedAsFarAsItGoes(t *testing.T) {
	m := partsMatcher(t)
	for text, want := range map[string]string{
		"(" + token[5:21] + ")":                     "(<envofs:KEY>)",
		"(" + token[5:18] + ")":                     "(" + token[5:18] + ")",
		prefix + " and more":                        prefix + " and more",
		"(" + prefix + token[:20] + ")":             "(<envofs:KEY>)",
		wrap(prefix+token, 1, "\n") + "\n":          "<envofs:KEY>\n",
		wrap(token[3:33], 7, "' +\n  '") + "'":      "<envofs:KEY>'",
		token[:20] + "\n" + token[20:21] + "ello\n": "<envofs:KEY>\n" + token[20:21] + "ello\n",
	} {
		if got := masked(t, m, text); got != want {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestAtMostSevenBytesOfAPartGetAheadOfAWrite(t *testing.T) {
	got := masked(t, partsMatcher(t), strings.Split("> "+token[4:30]+"\n", "")...)
	if want := "> " + token[4:11] + "<envofs:KEY>\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPartIsCutShortEvenIfItsStartWasLetGo(t *testing.T) {
	m := partsMatcher(t)
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		w := m.NewWriter(&out)
		_, _ = io.WriteString(w, token[4:17])
		time.Sleep(time.Minute)
		_, _ = io.WriteString(w, `\\`+token[17:18]+"!")
		if _ = w.Flush(); out.String() != token[4:17]+"<envofs:KEY>!" {
			t.Errorf("got %q", out.String())
		}
	})
}

func TestOrdinaryTextIsNotKeptWaiting(t *testing.T) {
	m := partsMatcher(t)
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		w := m.NewWriter(&out)
		for _, text := range []string{"Continue? [y/N] ", `{"jsonrpc":"2.0","id":1}` + "\n", "a\n", prefix + "\n", token[3:9], "$ "} {
			_, _ = io.WriteString(w, text)
			if got := string(out.Next(out.Len())); got != text {
				t.Errorf("of %q, %q came at once", text, got)
			}
		}
		_, _ = io.WriteString(w, prefix)
		time.Sleep(ShortestWait)
		synctest.Wait()
		if w.Holding() {
			t.Error("a public prefix is held back for long")
		}
	})
}

func TestStreamGoesOnThroughAnotherWriterFromAnyPoint(t *testing.T) {
	m := partsMatcher(t)
	const text, want = "a " + prefix + token + " b " + prefix + token + "\n", "a <envofs:KEY> b <envofs:KEY>\n"
	for i := range len(text) {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			first := m.NewWriter(&out)
			_, _ = io.WriteString(first, text[:i])
			tail, _ := first.Suspend()
			time.Sleep(time.Minute) // the first one's timer must not let anything go
			second := m.Resume(&out, tail)
			_, _ = io.WriteString(second, text[i:])
			if err := second.Flush(); err != nil || out.String() != want {
				t.Errorf("handed over at %d: got %q, %v", i, out.String(), err)
			}
		})
	}
}

func TestWholeValueIsMaskedAfterALongLineOfBase64(t *testing.T) {
	long := strings.Repeat("Ab3/", 16)
	for _, value := range []string{"nothing-else", "r2d2c3po", "+plus-sign", "trailing\\", `a\nb\rc\td`} {
		for _, before := range []string{long, long + `\`, long + "\n", long + "\n\\", " "} {
			expectAtEverySplit(t, matcher(t, "KEY", value), before+value+"n", before+"<envofs:KEY>n")
		}
	}
}

func TestEndlessWhiteSpaceAfterAPossibleStartIsNotKept(t *testing.T) {
	w := partsMatcher(t).NewWriter(io.Discard)
	_, _ = io.WriteString(w, token[:10])
	for range 1000 {
		_, _ = w.Write(bytes.Repeat([]byte("\n"), 1000))
	}
	if _ = w.Flush(); len(w.text) > 16<<10 {
		t.Errorf("%d bytes are kept", len(w.text))
	}
}

func FuzzSqueezerAgreesWithThePlainLoop(f *testing.F) {
	f.Add([]byte(strings.Repeat("say \"hi\" it's \x00\xa2\xa7 a+b\n", 20)+"x\\n +"), uint8(200))
	f.Add([]byte(strings.Repeat("x", 63)+`\n`+strings.Repeat("y", 62)+" +"+strings.Repeat("z", 200)), uint8(255))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		s := squeezer{under: always}
		var got []byte
		for part := range slices.Chunk(text, int(size)+1) {
			got = s.squeeze(got, part)
		}
		if want := appendSqueezed(nil, text, always); !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		for position, c := range got {
			if offset := s.offset(int64(position)); text[offset] != c {
				t.Fatalf("position %d is said to come from offset %d", position, offset)
			}
		}
	})
}
