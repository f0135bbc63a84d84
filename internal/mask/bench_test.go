package mask

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomText(random *rand.Rand, n int) string {
	raw := make([]byte, n)
	for i := range raw {
		raw[i] = byte(random.Uint32())
	}
	return base64.RawURLEncoding.EncodeToString(raw)
}

func typicalSecrets(n int) []Secret {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := []string{"sk-ant-api03-%s", "ghp_%s", "%s", "postgres://app:%s@db.example.com:5432/app", "https://%s@hooks.example.com/1"}
	secrets := make([]Secret, n)
	for i := range secrets {
		secrets[i] = Secret{Name: fmt.Sprint("KEY_", i), Value: fmt.Appendf(nil, shapes[i%len(shapes)], randomText(random, 12+i%30)), Divide: allRandom}
	}
	return secrets
}

// buildLog mixes prose, paths, JSON, hashes and URLs that start as secrets do,
// with a secret in every thousand lines.
func buildLog(secrets []Secret) []byte {
	random := rand.New(rand.NewPCG(3, 4))
	var log []byte
	for i := 0; len(log) < 4<<20; i++ {
		log = fmt.Appendf(log, "2026-10-01T12:%02d:07Z INFO compiling src/server/handlers/user_%d.ts (%d ms)\n", i%60, i, random.IntN(900))
		log = fmt.Appendf(log, "GET https://api.example.com/v1/items/%s?page=%d 200\n", randomText(random, 9), i)
		log = fmt.Appendf(log, `{"level":"warn","msg":"the request took longer than expected","trace":"%016x"}`+"\n", random.Uint64())
		log = fmt.Appendf(log, "    --- PASS: TestHandlerRejectsAnExpiredSession/case_%d (0.01s)\n", i)
		if i%250 == 0 {
			log = fmt.Appendf(log, "connecting with %s\n", secrets[i/250%len(secrets)].Value)
		}
	}
	return log
}

func benchmarkWriter(b *testing.B, secrets []Secret, text []byte) {
	m := New(secrets)
	defer m.Close()
	w := m.NewWriter(io.Discard)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		for part := range slices.Chunk(text, 64<<10) {
			_, _ = w.Write(part)
		}
	}
	_ = w.Flush()
}

func BenchmarkWriter(b *testing.B) {
	for _, n := range []int{100, 2000} {
		secrets := typicalSecrets(n)
		b.Run(fmt.Sprintf("log/%d", n), func(b *testing.B) { benchmarkWriter(b, secrets, buildLog(secrets)) })
	}
	b.Run("prose/100", func(b *testing.B) {
		random, words := rand.New(rand.NewPCG(5, 6)), strings.SplitAfter("the agent reads a file, then runs its tests in 2.5s config/app.json again.\n", " ")
		var text []byte
		for len(text) < 1<<20 {
			text = append(text, words[random.IntN(len(words))]...)
		}
		benchmarkWriter(b, typicalSecrets(100), text)
	})
	b.Run("log/100 and a short one", func(b *testing.B) {
		secrets := append(typicalSecrets(100), Secret{Name: "PASSWORD", Value: []byte("k3Tq9zWa")})
		benchmarkWriter(b, secrets, buildLog(secrets))
	})
	b.Run("base64/100", func(b *testing.B) {
		benchmarkWriter(b, typicalSecrets(100), []byte(wrap(randomText(rand.New(rand.NewPCG(5, 6)), 3<<20), 76, "\n")))
	})
	b.Run("repetitive", func(b *testing.B) {
		run := bytes.Repeat([]byte("a"), 4<<20)
		benchmarkWriter(b, []Secret{{Name: "KEY", Value: append(run[:128<<10:128<<10], 'b'), Divide: allRandom}}, run)
	})
}

func BenchmarkFinder(b *testing.B) {
	secrets := typicalSecrets(100)
	m, log := New(secrets), buildLog(secrets)
	defer m.Close()
	finder := m.NewFinder()
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		_ = finder.Find(bytes.NewReader(log), func(Finding) {})
	}
}

func BenchmarkNew(b *testing.B) {
	largest := wrap(randomText(rand.New(rand.NewPCG(7, 8)), 94<<10), 64, "\n")
	for name, secrets := range map[string][]Secret{
		"10": typicalSecrets(10), "100": typicalSecrets(100), "2000": typicalSecrets(2000), "128KiB": {{Name: "KEY", Value: []byte(largest), Divide: allRandom}},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				New(secrets).Close()
			}
		})
	}
}
