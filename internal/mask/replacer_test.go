package mask

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

const replaced = "Zq8vN3xT1bK7mW5cR9yH2dFj"

func TestAReplacerCanBeUsedAgain(t *testing.T) {
	m := New([]Secret{{Name: "stand-in", Value: []byte(replaced), Divide: allRandom}})
	defer m.Close()
	var out bytes.Buffer
	w := m.NewReplacer(&out)
	_, _ = w.Write([]byte("held " + replaced[:12]))
	for text, want := range map[string]string{replaced[12:]: replaced[12:], "a " + replaced + " b": "a stand-in b", replaced: "stand-in", "": ""} {
		if got := string(w.Replace([]byte(">"), []byte(text))); got != ">"+want {
			t.Errorf("%q became %q", text, got)
		}
	}
	if out.String() != "held " {
		t.Errorf("the first stream got %q", out.String())
	}
}

func TestAReplacerLetsLittleOfASlowValueOut(t *testing.T) {
	m := New([]Secret{{Name: "stand-in", Value: []byte(replaced), Divide: allRandom}})
	defer m.Close()
	for pause, want := range map[time.Duration]string{ShortestWait / 2: "stand-in.", 2 * ShortestWait: "Zstand-in.", time.Hour: replaced[:7] + "stand-in."} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			w := m.NewReplacer(&out)
			for _, c := range []byte(replaced + ".") {
				_, _ = w.Write([]byte{c})
				time.Sleep(pause)
			}
			if err := w.Flush(); err != nil || out.String() != want {
				t.Errorf("with pauses of %v, got %q and %v", pause, out.String(), err)
			}
		})
	}
}
