package pack

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack/members"
)

// after makes the version after parent, or a first one. An edit is NAME=value,
// NAME:plain, NAME:secret, !REQUIRED, skill/text, ~provider/text, @harness, or
// -kind:name for a removal.
func after(parent *Pack, edits string) *Pack {
	d := new(draft())
	if parent != nil {
		d = parent.Next()
	}
	d.trees = maps.Collect(maps.All(d.trees))
	mark := func(name string, mark Mark) {
		d.take(&Draft{Vars: []Var{{Name: name, Mark: mark}}}, Item{MarkItem, name})
	}
	for edit := range strings.FieldsSeq(edits) {
		var item Item
		var source Draft
		name, value, isVar := strings.Cut(edit, "=")
		switch dir, text, _ := strings.Cut(edit[1:], "/"); {
		case edit[0] == '-':
			check(item.UnmarshalText([]byte(edit[1:])))
		case isVar:
			item, source.Vars = Item{VariableItem, name}, []Var{{Name: name, Value: sealed(value)}}
		case strings.HasSuffix(edit, ":plain"):
			mark(strings.TrimSuffix(edit, ":plain"), MarkedPlain)
		case strings.HasSuffix(edit, ":secret"):
			mark(strings.TrimSuffix(edit, ":secret"), MarkedSecret)
		case edit[0] == '!':
			item, source.Manifest.RequiredKeys = Item{RequirementItem, edit[1:]}, []string{edit[1:]}
		case edit[0] == '@':
			d.Manifest.Harness = edit[1:]
		case edit[0] == '~':
			item, source.Credentials = Item{LoginItem, dir}, []Credential{{Auth: Auth{dir, FileKind, "", "~/login"}, Data: sealed(text)}}
		default:
			name = edit[:1] + dir
			item, source.Manifest.Skills = Item{SkillItem, name}, []Skill{{name, Bundled}}
			d.SkillFiles = append(d.SkillFiles, File{Path: skillPrefix(name) + "SKILL.md", Content: sealed(text)})
		}
		d.take(&source, item)
	}
	return must(d.Build(testKey))
}

func TestVersionsAreOrderedByDescentAndClocksDecideOnlyWithoutIt(t *testing.T) {
	root := after(nil, "A=1")
	child := after(root, "")
	distant := child
	for range 520 { // more than a manifest's lineage held
		distant = after(distant, "")
	}
	unrecorded := func(number, day int, lineage ...string) Version {
		m := Manifest{PackVersion: number, CreatedAt: fmt.Sprintf("2026-01-%02dT00:00:00.000Z", day), Lineage: lineage}
		return unrecordedVersion(m, Digest{byte(number), byte(day)})
	}
	const firstLabel = "v1@2026-01-05T00:00:00.000Z"
	reversed := map[Order]Order{Same: Same, Ancestor: Descendant, Fork: Fork}
	for name, c := range map[string]struct {
		a, b   Version
		order  Order
		proven bool
	}{
		"itself":                         {root.Version, root.Version, Same, true},
		"a parent":                       {root.Version, child.Version, Ancestor, true},
		"a distant ancestor":             {root.Version, distant.Version, Ancestor, true},
		"a sibling with equal content":   {after(root, "").Version, child.Version, Fork, true},
		"a short branch":                 {after(root, "").Version, distant.Version, Fork, true},
		"another first version":          {after(nil, "A=1").Version, child.Version, Fork, true},
		"a lineage under a slow clock":   {unrecorded(1, 5), unrecorded(2, 4, firstLabel), Ancestor, true},
		"siblings by lineage":            {unrecorded(2, 6, firstLabel), unrecorded(3, 7, firstLabel), Fork, true},
		"envo's, older by both":          {unrecorded(1, 5), unrecorded(2, 6), Ancestor, false},
		"envo's, from a fresh clone":     {unrecorded(7, 5), unrecorded(1, 6), Fork, false},
		"envo's, which was seen earlier": {unrecorded(1, 6), unrecorded(2, 5).After(unrecorded(1, 6)), Ancestor, true},
	} {
		order, proven := Compare(c.a, c.b)
		reverse, _ := Compare(c.b, c.a)
		if order != c.order || proven != c.proven || reverse != reversed[c.order] {
			t.Errorf("%s: got %v and %v, proven %v", name, order, reverse, proven)
		}
	}
}

func TestEachItemMergesByItself(t *testing.T) {
	base := after(nil, "A=1 B=1 P=1 P:plain !A lint/1 ~codex/1 @codex")
	for _, c := range []struct{ ours, theirs, want, clashes string }{
		{"A=2", "B=2 C=1", "A=2 B=2 C=1", ""},
		{"-variable:A", "B=2", "-variable:A B=2", ""},
		{"lint/2 new/1", "!B -requirement:A", "lint/2 new/1 !B -requirement:A", ""},
		{"-skill:lint @pi", "~codex/2", "-skill:lint @pi ~codex/2", ""},
		{"-login:codex", "A:plain P:secret", "-login:codex A:plain P:secret", ""},
		{"A=2 -variable:B", "A=2 -variable:B", "A=2 -variable:B", ""},
		{"A:secret", "A=2", "A=2 A:secret", ""},
		{"P=2", "B=2", "P=2 B=2", ""},
		{"A:plain", "-variable:A", "-variable:A", ""},
		{"A=2 B=2", "A=3", "A=2 B=2", "[A]"},
		{"-variable:A", "A=3", "-variable:A", "[A]"},
		{"P=2", "-variable:P", "P=2", "[P]"},
		{"C=1", "C=2", "C=1", "[C]"},
		{"lint/2 ~codex/2 @pi", "-skill:lint ~codex/3 @shell", "lint/2 ~codex/2 @pi", "[skill lint login codex harness]"},
		{"A:plain", "A:secret", "A:plain", "[mark of A]"},
		{"A:plain", "A=2", "A=2", "[mark of A]"}, // nobody has called the new value plain
	} {
		ours, theirs := after(base, c.ours), after(base, c.theirs)
		forward, backward := ours.Next(), theirs.Next()
		for d, outcome := range map[*Draft]Merge{forward: forward.Merge(theirs.Next(), Ours), backward: backward.Merge(ours.Next(), Theirs)} {
			merged := must(d.Build(testKey))
			differences := Diff(after(base, c.want), merged)
			if len(differences) > 0 || outcome.Unrelated || fmt.Sprint(outcome.Clashes) != cmp.Or(c.clashes, "[]") {
				t.Errorf("%q with %q: got %+v, and the content is off by %v", c.ours, c.theirs, outcome, differences)
			}
			if !merged.Version.Includes(ours.Version) || !merged.Version.Includes(theirs.Version) || merged.Manifest.PackVersion != 3 {
				t.Errorf("%q with %q: %v does not follow both", c.ours, c.theirs, merged.Manifest)
			}
		}
	}
	if !base.Next().Merge(after(nil, "Z=1").Next(), "").Unrelated {
		t.Error("two first versions have a common one")
	}
}

func TestReleasedPackMergesOnlyWithItsBaseAtHand(t *testing.T) {
	v1 := must(OpenDir(testenv.Fixture("released/store/acme/old/v1"), testKey))
	v2 := must(OpenDir(testenv.Fixture("released/store/acme/old/v2"), testKey)) // removes OLD
	ours := after(v1, "NEW=1")
	if !ours.Next().Merge(v2.Next(), "").Unrelated {
		t.Error("nothing says what v2 removed, and yet it merged")
	}
	d := ours.Next()
	outcome := d.Merge(v2.NextSince(v1), "")
	if got := Diff(v2, must(d.Build(testKey))); outcome.Unrelated || outcome.Clashes != nil || !slices.Equal(got, []Difference{{Change: Added, Kind: VariableItem, Name: "NEW"}}) {
		t.Errorf("got %+v, and %v beside v2", outcome, got)
	}
}

func written(t *testing.T, p *Pack) (dir string) {
	dir = t.TempDir()
	check(p.WriteDir(dir))
	return dir
}

func marks(p *Pack) (marks []Mark) {
	for _, v := range p.Env.Vars {
		marks = append(marks, v.Mark)
	}
	return marks
}

func TestOnlyAnAuthenticatedMarkCounts(t *testing.T) {
	forge := func(dir, field string) *Pack {
		path := filepath.Join(dir, ManifestFile)
		text := strings.TrimSuffix(strings.TrimSpace(string(must(os.ReadFile(path)))), "}")
		write(path, text+`,"`+field+`":["A","P"]}`)
		return must(OpenDir(dir, testKey))
	}
	for _, field := range []string{"plainKeys", "PLAINKEYS"} {
		dir := written(t, after(nil, "A=1 P=1 P:plain"))
		recorded := forge(dir, field)
		check(os.Remove(filepath.Join(dir, recordFile)))
		for p, want := range map[*Pack][]Mark{recorded: {Unmarked, MarkedPlain}, forge(dir, field): {Unmarked, Unmarked}} {
			bundled := must(openBlob(must(p.Bundle(testKey, Ref{})), Ref{}))
			if !slices.Equal(marks(p), want) || !slices.Equal(marks(bundled), want) || !slices.Equal(marks(after(p, "")), want) {
				t.Errorf("%s: got %v, and %v in a bundle, want %v", field, marks(p), marks(bundled), want)
			}
		}
	}
	released := must(OpenBundleFile(testenv.Fixture("released/old.v3.envopack"), testKey, Ref{}))
	if got := marks(after(released, "")); !slices.Equal(got, []Mark{Unmarked, MarkedPlain}) {
		t.Errorf("a released bundle has the marks %v", got)
	}
}

func TestRecordCannotBeSwappedNorDroppedWhereItProtects(t *testing.T) {
	dir, other := written(t, after(nil, "A=1 A:secret")), written(t, after(nil, "A=1 A:plain"))
	check(os.Rename(filepath.Join(other, recordFile), filepath.Join(dir, recordFile)))
	_, err := OpenDir(dir, testKey)
	refused(t, err, "mixes files of different versions")
	check(os.Remove(filepath.Join(dir, recordFile)))
	_, err = OpenDir(dir, testKey)
	refused(t, err, "version.enc is missing")
}

func TestSkillEditedByHandCountsAsAChange(t *testing.T) {
	base := after(nil, "A=1 lint/1")
	dir := written(t, base)
	write(dir+"/skills/lint/SKILL.md", "2")
	edited := must(OpenDir(dir, testKey))
	d := edited.Next()
	outcome := d.Merge(after(base, "A=2").Next(), "")
	if got := Diff(after(base, "A=2 lint/2"), must(d.Build(testKey))); !edited.Edited() || base.Edited() || len(got) > 0 || outcome.Clashes != nil {
		t.Errorf("got %+v, and the content is off by %v", outcome, got)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(after(after(nil, "A=1 lint/1"), "A:plain -skill:lint").Next().recordText(Manifest{}, nil))
	p := signedWithSkill(soleMember(), "text")
	f.Add(p.Next().recordText(Manifest{}, nil))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := parseRecord(text)
		if err != nil {
			return
		}
		odd := *p
		odd.record, odd.Version, odd.Signer = r, r.Version, members.Member{}
		d := odd.Next()
		d.Merge(p.Next(), Ours)
		if !d.Includes(p.Version) || !d.Includes(r.Version) {
			t.Fatal("a merge does not follow both sides")
		}
		if _, err := parseRecord(d.recordText(Manifest{}, nil)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestWriterWithoutRecordsCutsNoHistory(t *testing.T) {
	key := crypto.NewKey()
	build := func(d *Draft) *Pack {
		p, err := d.Build(key)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	v1 := build(&Draft{Manifest: Manifest{Project: "acme", Environment: "dev", PackVersion: 1}})
	v2 := build(v1.Next())
	v3 := build(v2.Next())

	// The first release carries the manifest's lineage on, and drops the record.
	m := v3.Manifest
	m.Lineage = append([]string{fmt.Sprintf("v3@%s", m.CreatedAt)}, m.Lineage...)
	m.PackVersion++
	if order, proven := Compare(unrecordedVersion(m, Digest{4}), v2.Version); order != Descendant || !proven {
		t.Errorf("its v4 is %v to v2, proven: %v", order, proven)
	}

	// envo carries nothing on. What follows v1 and envo's pack may well follow v2 too.
	m.Lineage = nil
	envos := unrecordedVersion(m, Digest{5})
	d := v1.Next()
	d.Follow(envos)
	d.past.unrecorded = envos.Unrecorded
	if order, proven := Compare(build(d).Version, v2.Version); order != Descendant || proven {
		t.Errorf("the version after envo's is %v to v2, proven: %v", order, proven)
	}
}
