package pack

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/envfile"
)

// withLines returns the draft after parent, or a first one, with the assignments of
// an env file, which have spaces between them. "-NAME" unsets a variable.
func withLines(parent *Pack, lines string) *Draft {
	d := new(draft())
	if parent != nil {
		d = parent.Next()
	}
	for line := range strings.FieldsSeq(lines) {
		name, from := line[1:], Draft{}
		if line[0] != '-' {
			s := envfile.Read([]byte(line)).Settings[0]
			name, from.Vars = s.Name, []Var{{Name: s.Name, Value: s.Value, Template: s.Template}}
		}
		d.take(&from, Item{VariableItem, name})
	}
	return d
}

func built(parent *Pack, lines string) *Pack { return must(withLines(parent, lines).Build(testKey)) }

func listed(p *Pack) string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(plain(p.Env.File))), " ")
}

func TestAChangeReachesTheVariablesThatAreBuiltFromIt(t *testing.T) {
	first := built(nil, "URL=${DSN}/x DSN=CANARY:$PW@h:${PORT:-1} PW=a TEXT=pa$word")
	dir := written(t, first)
	second := built(must(OpenDir(dir, testKey)), "PW=b PORT=2 word=x")
	if want := (map[string]string{"URL": "CANARY:b@h:2/x", "DSN": "CANARY:b@h:2", "PW": "b", "PORT": "2", "TEXT": "pa$word", "word": "x"}); !maps.Equal(values(second), want) {
		t.Errorf("got %q", values(second))
	}
	if got := fmt.Sprint(Diff(first, second)); got != "[DSN PORT PW URL word]" {
		t.Errorf("the differences are %s", got)
	}
	if got := second.Env.Sources("URL"); !slices.Equal(got, []string{"DSN", "PORT", "PW"}) {
		t.Errorf("URL is built from %v", got)
	}
	if text := must(os.ReadFile(filepath.Join(dir, referencesFile))); strings.Contains(string(text), "CANARY") || strings.Contains(plain(first.Env.File), "${") {
		t.Error("a template is in plaintext, or in the env file")
	}
	check(os.Remove(filepath.Join(dir, referencesFile)))
	_, err := OpenDir(dir, testKey)
	refused(t, err, "mixes files")
}

func TestAReferenceWithoutAValueIsRefusedByName(t *testing.T) {
	doubling := "V0=CANARY"
	for i := range 60 {
		doubling += fmt.Sprintf(" V%d=${V%d}${V%[2]d}", i+1, i)
	}
	for lines, cause := range map[string]string{
		"A=CANARY${B} C=$A":              "A refers to B, which",
		"A=CANARY$A":                     "A refers to itself",
		"A=${B} B=${C} C=${N:-CANARY$A}": "A refers to itself through B, C",
		doubling:                         "references of V15 make it larger",
	} {
		_, err := withLines(nil, lines).Build(testKey)
		refused(t, err, cause)
	}
}

func TestReferencesMergeWithTheChangesOfWhatTheyName(t *testing.T) {
	base := built(nil, "A=1 B=1 C=1 U=$B.$C")
	for _, c := range []struct{ ours, theirs, want, clashes string }{
		{"B=2", "C=3", "A=1 B=2 C=3 U=2.3", "[]"},
		{"B=2", "U=$B-$A N=$U", "A=1 B=2 C=1 N=2-1 U=2-1", "[]"},
		{"B=2", "U=own", "A=1 B=2 C=1 U=own", "[]"},
		{"U=$A", "U=$B", "A=1 B=1 C=1 U=1", "[U]"},
		{"N=$A", "-A B=2", "A=1 B=2 C=1 N=1 U=2.1", "[A]"},
		{"-A", "N=$A B=2", "B=2 C=1 U=2.1", "[N]"},
		{"A=x$B", "B=y$A", "A=x1 B=1 C=1 U=1.1", "[B]"},
	} {
		ours, theirs := built(base, c.ours), built(base, c.theirs)
		forward, backward := ours.Next(), theirs.Next()
		for d, outcome := range map[*Draft]Merge{forward: forward.Merge(theirs.Next(), Ours), backward: backward.Merge(ours.Next(), Theirs)} {
			if got := listed(must(d.Build(testKey))); got != c.want || fmt.Sprint(outcome.Clashes) != c.clashes {
				t.Errorf("%q with %q: got %q and the clashes %v", c.ours, c.theirs, got, outcome.Clashes)
			}
		}
	}
}

func TestAPlainMarkDoesNotPassToAValueThatAMergeBuilds(t *testing.T) {
	base := built(nil, "B=1 U=$B")
	d := after(base, "U:plain").Next()
	if outcome := d.Merge(built(base, "B=2").Next(), Ours); fmt.Sprint(outcome.Clashes) != "[mark of U]" || d.Var("U").Mark != Unmarked {
		t.Errorf("got %+v, and %+v", outcome, d.Var("U"))
	}
}

func TestReplacingAValueLeavesNothingOfItInOthers(t *testing.T) {
	p := boundTo(after(built(nil, "PW=CANARY DSN=u:$PW URL=$DSN/x OTHER=1"), "URL:plain"), "a.example")
	if got := p.Env.Names(Var.NeverPlain); !slices.Equal(got, []string{"PW", "DSN", "URL"}) || len(p.Manifest.PlainKeys) > 0 {
		t.Errorf("only %v are never plain, and %v are marked", got, p.Manifest.PlainKeys)
	}
	env := must(p.Env.Replace(map[string]crypto.Sealed{"PW": sealed("a b")}))
	if got := plain(env.File); got != "PW=\"a b\"\nDSN=\"u:a b\"\nURL=\"u:a b/x\"\nOTHER=1\n" || plain(env.Vars[2].Value) != "u:a b/x" || !env.Vars[0].Bound() || !env.Vars[2].DockerMisreads {
		t.Errorf("got %q, and %+v", got, env.Vars)
	}
	if values(p)["URL"] != "u:CANARY/x" {
		t.Error("the pack itself has changed")
	}
}

func TestContextAndHarnessesMergeAsItems(t *testing.T) {
	changed := func(parent *Pack, context string, harnesses ...string) *Pack {
		d := parent.Next()
		d.Context = sealed(context)
		d.Manifest.SetHarnesses(harnesses)
		return must(d.Build(testKey))
	}
	base := changed(built(nil, "A=1"), "one", "codex")
	d := changed(base, "one", "codex", "pi").Next()
	outcome := d.Merge(changed(base, "two", "codex").Next(), "")
	if got := fmt.Sprint(Diff(base, must(d.Build(testKey)))); got != "[harness (codex, pi) context]" || plain(d.Context) != "two" || outcome.Clashes != nil {
		t.Errorf("got %s and %+v", got, outcome)
	}
	outcome = changed(base, "", "codex").Next().Merge(changed(base, "two", "codex").Next(), "")
	if fmt.Sprint(outcome.Clashes) != "[context]" {
		t.Errorf("got %+v", outcome)
	}
}
