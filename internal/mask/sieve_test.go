package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// replacedInChunks returns what a Replacer makes of text.
func replacedInChunks(m *Matcher, text []byte, size int) string {
	var out bytes.Buffer
	w := m.NewReplacer(&out)
	for chunk := range slices.Chunk(text, size) {
		reused := bytes.Clone(chunk)
		w.take(reused) // as Write does, without its timer
		clear(reused)
	}
	_ = w.Flush()
	return out.String()
}

// disguise returns value or a part of it, in one of its forms, with bytes inside that squeezing drops.
func disguise(random *rand.Rand, value []byte) []byte {
	forms := []string{string(value), string(value), base64.StdEncoding.EncodeToString(value), hex.EncodeToString(value), url.QueryEscape(string(value))}
	form := forms[random.IntN(len(forms))]
	if start := random.IntN(2 * len(form)); start < len(form) {
		form = form[start:min(start+windowSize+random.IntN(3), len(form))]
	}
	all := []string{"\n", "\" +\n        \"", strings.Repeat(" ", 40), `\n`, "\x1b[01;31m\x1b[K"}
	fillers, every := all[:1+random.IntN(len(all))], 1<<random.IntN(7)
	var out []byte
	for _, c := range []byte(form) {
		if random.IntN(every) == 0 {
			out = append(out, fillers[random.IntN(len(fillers))]...)
		}
		out = append(out, c)
	}
	return out
}

func noise(random *rand.Rand, size int) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte(random.Uint32())
	}
	return text
}

func TestASieveChangesNoResult(t *testing.T) {
	log := buildLog([]Secret{{}})
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		secrets := typicalSecrets(40)[random.IntN(36):][:1+random.IntN(4)]
		if odd := []string{"k3Tq9zWa1x", "1234567890123456", "a \"b\" +c\\nd e'f/g+h=ij k", "k3Tq9zWa", "пароль-Zq8vN3xT"}; seed%3 == 0 {
			secrets[0].Value = []byte(odd[random.IntN(len(odd))])
		}
		var text []byte
		for range 20 {
			if size := random.IntN(1500); seed%4 == 0 {
				text = append(text, noise(random, size)...)
			} else {
				text = append(text, log[random.IntN(1<<20):][:size]...)
			}
			if random.IntN(10) == 0 {
				text = append(text, make([]byte, 3*longestGap)...)
			}
			text = append(text, disguise(random, secrets[random.IntN(len(secrets))].Value)...)
		}
		m, size := New(secrets), shortestSieved+random.IntN(1<<(10+seed%7))
		want := replacedInChunks(m, text, size)
		m.Hasten()
		if got := replacedInChunks(m, text, size); got != want || got == string(text) {
			t.Errorf("seed %d: got %d bytes, want %d, of %d", seed, len(got), len(want), len(text))
		}
		m.Close()
	}
}

func TestASieveClearsMostOfOrdinaryText(t *testing.T) {
	m := New(typicalSecrets(3))
	defer m.Close()
	m.Hasten()
	for name, text := range map[string][]byte{"log": buildLog([]Secret{{}})[:1<<16], "noise": noise(rand.New(rand.NewPCG(1, 2)), 1<<16)} {
		s := m.newSearch()
		s.feed(text, func(span) {})
		if read := s.stream.position; read > int64(len(text)/20) {
			t.Errorf("%s: %d of %d bytes were searched", name, read, len(text))
		}
	}
}

func BenchmarkHastened(b *testing.B) {
	texts := map[string][]byte{"log": buildLog([]Secret{{}}), "noise": noise(rand.New(rand.NewPCG(1, 2)), 4<<20), "zeros": make([]byte, 4<<20)}
	for name, text := range texts {
		for count, secrets := range map[string][]Secret{"1": typicalSecrets(20)[16:17], "10": typicalSecrets(10)} {
			b.Run(name+"/"+count, func(b *testing.B) {
				m := New(secrets)
				defer m.Close()
				m.Hasten()
				w := m.NewReplacer(io.Discard)
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					for part := range slices.Chunk(text, 16<<10) {
						_, _ = w.Write(part)
					}
				}
				w.Reset(nil)
			})
		}
	}
}
