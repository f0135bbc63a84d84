package mask

import (
	"strings"
	"testing"
)

const boundKey = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"

func knownByFingerprint(name, value string) Secret {
	return Secret{Name: name, Fingerprint: new(FingerprintOf([]byte(value)))}
}

func TestValueIsMaskedByItsFingerprintWhereverTheStreamIsCut(t *testing.T) {
	long := strings.Repeat("x9Qz7", 40) + "end-of-it"
	m := New([]Secret{knownByFingerprint("BOUND", boundKey), knownByFingerprint("LONG", long), {Name: "OTHER", Value: []byte("other-value-1234")}})
	defer m.Close()
	for _, before := range []string{"", " ", "KEY=", "KEY=\"", strings.Repeat("filler ", 100)} {
		text := before + boundKey + boundKey + "\n" + long + " other-value-1234 " + boundKey[1:] + "\n"
		want := before + "<envofs:BOUND><envofs:BOUND>\n<envofs:LONG> <envofs:OTHER> " + boundKey[1:] + "\n"
		for cut := range len(text) {
			var out strings.Builder
			w := m.NewWriter(&out)
			_, _ = w.Write([]byte(text[:cut]))
			_, _ = w.Write([]byte(text[cut:]))
			_ = w.Flush()
			// The first few bytes of a word are not held back.
			got := out.String()
			for n := gramSize - 1; n > 0; n-- {
				got = strings.NewReplacer(boundKey[:n]+"<", "<", long[:n]+"<", "<").Replace(got)
			}
			if got != want {
				t.Fatalf("cut at %d: got %q", cut, out.String())
			}
		}
	}
}

func TestFingerprintSurvivesItsTextAndRefusesOtherText(t *testing.T) {
	f, ok := ParseFingerprint(FingerprintOf([]byte(boundKey)).String())
	if !ok || !f.Matches([]byte(boundKey)) || f.Matches([]byte("x"+boundKey)) || f.Matches([]byte("x"+boundKey[1:])) {
		t.Errorf("%v does not tell the value from others", f)
	}
	for _, text := range []string{"", "3.1.1.1", "-30.1.1.1", "30.1000.1.1", "30.1.1"} {
		if _, ok := ParseFingerprint(text); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}

func BenchmarkWriterWithFingerprints(b *testing.B) {
	secrets := typicalSecrets(100)
	log := buildLog(secrets)
	for _, bound := range secrets[20:23] {
		secrets = append(secrets, knownByFingerprint(bound.Name, "bound-"+string(bound.Value)))
	}
	benchmarkWriter(b, secrets, log)
}
