package members

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
)

const environment = "acme/dev"

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// keyOf returns the same key for the same name.
func keyOf(name string) *crypto.Key {
	return must(crypto.ParseKey(fmt.Appendf(nil, "%064x", name), name))
}

func keysOf(name string) []*crypto.Key { return keyOf(name).Keys() }

func member(name string, role Role) Member { return Member{name, role, keyOf(name).Identity()} }

func nothingChecked(string) []*List { return nil }

// after applies steps such as "ann adds writer bob", "ann removes bob" and "ann rekeys".
func after(l *List, steps ...string) *List {
	for _, step := range steps {
		switch words := strings.Fields(step); words[1] {
		case "adds":
			l = must(l.Add(member(words[3], Role(words[2])), keysOf(words[0])))
		case "removes":
			l = must(l.Remove(words[2], keysOf(words[0]), Statement{1}))
		default:
			l = must(l.Rekey(keysOf(words[0])))
		}
	}
	return l
}

func team() *List {
	founded := must(Found(environment, "ann", keyOf("ann"), keyOf("shared")))
	return after(founded, "ann adds writer bob", "ann adds writer carol", "ann adds reader ci")
}

func names(members []Member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.Name+map[Role]string{Reader: "(r)"}[m.Role])
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestOnlyMembersAndTheKeyItselfOpenAnEnvelope(t *testing.T) {
	before := team()
	oldKey := must(before.Unlock(keysOf("bob")))
	l := after(before, "ann removes bob")
	key := must(l.Unlock(keysOf("ann")))
	for _, keys := range [][]*crypto.Key{keysOf("ci"), key.Keys(), {keyOf("new"), keyOf("carol")}} {
		opened, got, err := Open(l.Seal(key), keys, nothingChecked)
		if err != nil || !got.Equal(key) || opened.ID() != l.ID() {
			t.Errorf("%v: %v", keys, err)
		}
	}
	for _, keys := range [][]*crypto.Key{keysOf("bob"), oldKey.Keys(), keysOf("shared")} {
		if _, _, err := Open(l.Seal(key), keys, nothingChecked); !errors.Is(err, ErrNotAMember) {
			t.Errorf("%v: %v", keys, err)
		}
	}
}

func TestEveryByteOfAListIsCovered(t *testing.T) {
	l := after(must(Found(environment, "ann", keyOf("ann"), keyOf("ann"))), "ann adds reader ci")
	for i := range len(l.text) {
		altered := []byte(l.text)
		altered[i] ^= 1
		if _, err := Parse(string(altered), []*List{l}); err == nil {
			t.Fatalf("byte %d can be changed: %q", i, l.text[max(0, i-20):i+1])
		}
	}
}

func TestChangeThatBreaksARuleIsRefused(t *testing.T) {
	l := team()
	fork, key := after(l, "ann removes bob"), must(l.Unlock(keysOf("ann")))
	follows, ci, bob := []ID{l.ID()}, keyOf("ci").Identity(), keyOf("bob").Identity()
	half := member("eve", Writer)
	half.Identity.Signing = bob.Signing
	for name, c := range map[string]struct {
		change change
		signer string
		key    *crypto.Key
		others []*List
		want   string
	}{
		"a reader's":                   {change{after: follows, removed: []crypto.Identity{ci}, added: []Member{member("ci", Writer)}}, "ci", nil, nil, "not signed by a writer"},
		"a stranger's":                 {change{after: follows, added: []Member{member("eve", Writer)}}, "eve", nil, nil, "not signed by a writer"},
		"of the signer":                {change{after: follows, removed: []crypto.Identity{bob}}, "bob", nil, nil, "not signed by a writer"},
		"a merge that undoes a ban":    {change{after: []ID{l.ID(), fork.ID()}}, "bob", nil, []*List{fork}, "not signed by a writer"},
		"a removal that keeps the key": {change{after: follows, removed: []crypto.Identity{bob}}, "ann", key, nil, "former member may hold"},
		"a ban that leads nowhere":     {change{after: follows}, "bob", nil, []*List{fork}, "not made from"},
		"a name twice":                 {change{after: follows, added: []Member{{"BOB", Reader, keyOf("eve").Identity()}}}, "ann", nil, nil, "twice"},
		"half an identity twice":       {change{after: follows, added: []Member{half}}, "ann", nil, nil, "twice"},
		"a key that cannot be wrapped": {change{after: follows, added: []Member{{Name: "zero", Role: Reader}}}, "ann", nil, nil, "no key can be wrapped"},
	} {
		if _, err := l.extend(&c.change, keyOf(c.signer), c.key, c.others...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMergeGivesTheLesserOfTwoLists(t *testing.T) {
	for _, c := range []struct {
		ours, theirs          []string
		want, disputed, keeps string
	}{
		{ours: []string{"ann adds reader dave"}, theirs: []string{"bob removes ci"}, want: "ann bob carol dave(r)"},
		{ours: []string{"ann removes ci"}, theirs: []string{"bob removes ci", "bob adds writer ci"}, want: "ann bob carol"},
		{ours: []string{"ann adds writer dave"}, theirs: []string{"bob adds reader dave"}, want: "ann bob carol ci(r) dave(r)"},
		{ours: []string{"ann removes bob"}, theirs: []string{"bob adds writer dave", "dave adds reader eve"}, want: "ann carol ci(r)"},
		{ours: []string{"ann removes bob"}, theirs: []string{"bob removes ann"}, want: "carol ci(r)"},
		{ours: []string{"ann removes bob"}, theirs: []string{"bob adds writer dave", "dave removes ann"}, want: "carol ci(r)"},
		{ours: []string{"ann removes bob"}, theirs: []string{"bob removes ci"}, want: "ann carol", disputed: "ci(r)", keeps: "ann carol ci(r)"},
		{
			ours: []string{"carol removes bob", "ann removes ci"}, theirs: []string{"bob removes ann"},
			want: "carol", disputed: "ann", keeps: "ann carol",
		},
	} {
		base := team()
		ours, theirs := after(base, c.ours...), after(base, c.theirs...)
		for _, sides := range [][2]*List{{ours, theirs}, {theirs, ours}} {
			merged, kept := must(sides[0].Merge(sides[1], keysOf("carol"), false)), must(sides[0].Merge(sides[1], keysOf("carol"), true))
			if c.disputed == "" {
				c.keeps = c.want
			}
			if disputed := names(sides[0].Disputed(sides[1])); names(merged.Members) != c.want || disputed != c.disputed || names(kept.Members) != c.keeps {
				t.Errorf("%v with %v gives %q, or with the disputed %q, %q", c.ours, c.theirs, names(merged.Members), disputed, names(kept.Members))
			}
		}
	}
}

func TestMergeRenamesTheSecondMemberOfOneName(t *testing.T) {
	base := team()
	theirs := must(base.Add(Member{"Dave", Reader, keyOf("another dave").Identity()}, keysOf("bob")))
	merged := must(after(base, "ann adds reader dave").Merge(theirs, keysOf("ann"), false))
	if m, _ := merged.Named("dave-2"); m.Identity != keyOf("another dave").Identity() {
		t.Errorf("the members are %s", names(merged.Members))
	}
}

// Several places change the members and merge with each other, in any order. No one
// is added twice, so whoever was removed anywhere must stay out.
func TestNoOrderOfChangesAndMergesLetsARemovedMemberBackIn(t *testing.T) {
	base := team()
	rapid.Check(t, func(t *rapid.T) {
		type place struct {
			list    *List
			removed []string
		}
		places := []place{{list: base}, {list: base}, {list: base}}
		held := map[string][]string{} // the checks of the keys that each name was ever given
		for step := range 7 {
			p := &places[rapid.IntRange(0, 2).Draw(t, "place")]
			writer := keysOf(rapid.SampledFrom(p.list.Writers()).Draw(t, "writer"))
			for _, m := range p.list.Members {
				held[m.Name] = append(held[m.Name], p.list.last().keyCheck)
			}
			var next *List
			var removed []string
			switch rapid.IntRange(0, 2).Draw(t, "action") {
			case 0:
				next, _ = p.list.Add(member(fmt.Sprint("new", step), Writer), writer)
			case 1:
				removed = []string{rapid.SampledFrom(p.list.Members).Draw(t, "leaver").Name}
				next, _ = p.list.Remove(removed[0], writer)
			case 2:
				other := places[rapid.IntRange(0, 2).Draw(t, "other")]
				removed = other.removed
				next, _ = p.list.Merge(other.list, writer, false)
			}
			if next == nil { // that writer may not
				continue
			}
			p.list, p.removed = next, slices.Concat(p.removed, removed)
			for _, name := range p.removed {
				if _, isBack := next.Named(name); isBack || slices.Contains(held[name], next.last().keyCheck) {
					t.Fatalf("%s is back, or holds the key", name)
				}
				for _, other := range places {
					if m, _ := other.list.Named(name); m.Role == Writer && next.Accepts(other.list, m.Identity) {
						t.Fatalf("%s can still sign", name)
					}
				}
			}
		}
	})
}

func TestOutsidersAreAllWhoHeldTheKey(t *testing.T) {
	early := team()
	l := after(early, "ann adds reader dave", "ann rekeys", "ann adds reader eve", "ann removes dave", "ann removes eve")
	if got := names(l.Outsiders(early)); got != "dave(r)" {
		t.Errorf("got %q", got)
	}
}

// FuzzParse gives the parser whatever a member could seal, and Open whatever a registry could send.
func FuzzParse(f *testing.F) {
	base := team()
	merged := must(after(base, "ann removes bob").Merge(after(base, "carol adds reader dave"), keysOf("ann"), false))
	for _, l := range []*List{must(Found(environment, "ann", keyOf("ann"), keyOf("ann"))), merged} {
		f.Add(l.text)
		f.Add(string(l.Seal(must(l.Unlock(keysOf("ann"))))))
	}
	ann := keysOf("ann")
	f.Fuzz(func(t *testing.T, text string) {
		if l, key, err := Open([]byte(text), ann, nothingChecked); err == nil && keyCheck(key) != l.last().keyCheck {
			t.Fatal("the key is not the list's")
		}
		unchecked, err := ParseChecked(text)
		if err != nil {
			return
		}
		rewritten := heading(unchecked.Environment)
		for _, c := range unchecked.changes {
			rewritten += c.body + "signature " + c.signature + "\n"
		}
		if rewritten+unchecked.wraps != text {
			t.Fatal("a part of the text was passed over")
		}
		l, err := Parse(text, nil)
		if err != nil {
			return
		}
		if len(l.Writers()) == 0 || !l.Accepts(l, l.last().signer) || names(l.at(l.ID()).Members) != names(l.Members) {
			t.Fatal("an accepted list is not consistent")
		}
	})
}
