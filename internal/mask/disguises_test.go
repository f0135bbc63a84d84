package mask

import (
	"encoding/hex"
	"strings"
	"testing"
)

func TestHexIsMasked(t *testing.T) {
	inHex := func(text string) string { return hex.EncodeToString([]byte(text)) }
	m := partsMatcher(t)
	for name, dump := range map[string]func(line string) string{
		"xxd":     func(line string) string { return "00000010: " + wrap(inHex(line), 4, " ") + "  ....\n" },
		"od -tx1": func(line string) string { return "0000020 " + wrap(inHex(line), 2, " ") + "\n" },
		"in one":  inHex,
	} {
		got := masked(t, m, dump(token[:16])+dump(token[16:32])+dump(token[32:]))
		digits := strings.Join(strings.Fields(got), "")
		for i := range len(token) - 3 {
			if strings.Contains(digits, inHex(token[i:i+4])) {
				t.Fatalf("%s shows bytes %d to %d: %s", name, i, i+4, got)
			}
		}
	}
	if got := masked(t, matcher(t, "KEY", "k3Tq9zWa"), "("+wrap(inHex("k3Tq9zWa"), 2, " ")+")"); got != "(<envofs:KEY>)" {
		t.Errorf("a value with no parts gives %q", got)
	}
	if text := inHex(prefix) + "\n"; masked(t, m, text) != text {
		t.Error("what is no secret is masked in hex")
	}
}

func TestColourInsideAValueDoesNotHideIt(t *testing.T) {
	const on, off = "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K" // as grep writes them
	const value = "m1K;p@ss[w0rd-Xk29"
	m := matcher(t, "KEY", value)
	for i := 1; i < len(value)-2; i++ {
		coloured := value[:i] + on + value[i:i+2] + off + value[i+2:]
		// The padding moves the codes across the edges of the squeezer's blocks.
		for padding := range 2 * blockSize {
			before, after := strings.Repeat(".", padding)+off, strings.Repeat(".", 2*blockSize)
			if got, want := masked(t, m, before+coloured+after), before+"<envofs:KEY>"+after; got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
	got := masked(t, partsMatcher(t), "("+token[3:12]+on+token[12:15]+off+token[15:24]+")")
	if got != "(<envofs:KEY>)" {
		t.Errorf("a part gives %q", got)
	}
}
