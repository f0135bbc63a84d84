package author

import (
	"errors"
	"fmt"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A roster is all that a writer knows of an environment's members. It has no lists
// if the environment has a shared key.
type roster struct {
	ref    pack.Ref
	key    *crypto.Key
	trust  string
	ruling Ruling
	// lists are the latest ones, of which the next version must include each.
	lists members.Known
}

// gather finds the lists of this machine and of the bases, and marks each base that
// one of them does not vouch for. A base may have been opened before the one that
// tells of its signer's removal.
func (r *roster) gather(bases []*Base) error {
	known, err := source.Pinned(r.ref.String())
	if err != nil {
		return err
	}
	var published *members.List
	for _, b := range bases {
		if b.untrusted == nil && b.pack.Members != nil {
			published = b.pack.Members
			known = known.With(published)
		}
	}
	r.lists = known.Binding(r.trust)
	// A name that two lists have given out stays with the first, so the one that others see leads.
	if i := slices.IndexFunc(r.lists, func(l *members.List) bool { return published != nil && l.Includes(published.ID()) }); i > 0 {
		r.lists[0], r.lists[i] = r.lists[i], r.lists[0]
	}
	for _, b := range bases {
		for _, list := range r.lists {
			isOwnWork := b.own && (b.pack.Members == nil || b.pack.Members.Related(list))
			if b.untrusted == nil && !isOwnWork {
				b.untrusted = b.pack.CheckAgainst(list)
			}
		}
		b.doubted = r.doubts(b)
	}
	return nil
}

func (r roster) doubts(b *Base) bool { return !b.vouched && len(b.pack.Doubts(r.lists)) > 0 }

// isCurrent reports whether p has every change of members that is known.
func (r roster) isCurrent(p *pack.Pack) bool {
	return p.Meets(r.trust) && r.lists.IncludedIn(p.Members)
}

// errUntrusted stops a merge with a version that no present writer has signed.
func errUntrusted(b *Base, ours *pack.Pack) error {
	text := fmt.Sprintf("cannot merge %v: %v", b, b.untrusted)
	if differences := pack.Diff(ours, b.pack); len(differences) > 0 {
		text += "; it differs in " + message.Some(itemsOf(differences))
	}
	return errors.New(text)
}

// A signing seals a draft: with the shared key, or for the members and signed.
type signing struct {
	keys   []*crypto.Key
	shared *crypto.Key
	list   *members.List // nil for a shared key
	// merged is list before any MemberChange, and sides are the lists that it was made from.
	merged *members.List
	sides  members.Known
	// sources are the versions whose values the draft may have.
	sources []*pack.Pack
	// harmless names a member who is being removed, and whose key no outsider holds.
	harmless string
	// exposed is what a member who is being removed could read, in the store's other versions too.
	exposed pack.Exposure
}

// signing merges the lists. tips are the versions that the next is made from, ours
// first, and displaced are the untrusted ones whose place it takes.
func (r roster) signing(tips, displaced []*Base, note noter) (s signing, err error) {
	s = signing{keys: r.key.Keys(), shared: r.key}
	for _, tip := range tips {
		// Someone who has moved to a key of their own goes on with the one that their team shares.
		s.shared, s.sources = tip.pack.Key(), append(s.sources, tip.pack)
	}
	if len(r.lists) > 0 {
		if !slices.ContainsFunc(tips, r.belongs) {
			return s, message.WithHint(fmt.Errorf("this machine knows members of %v (%s can write), but no version of theirs is at hand", r.ref, message.Some(r.lists[0].Writers())),
				"name its registry with --registry or its file with --bundle; for a new environment choose another name, or forget them with `%s`", source.ForgetMembers(r.ref.String()))
		}
		s.sides = r.sides(displaced, note)
		s.merged, err = r.merge(s.sides, note)
		if err != nil {
			return s, err
		}
		s.list = s.merged
	}
	if r.trust != "" && (s.list == nil || !s.list.Meets(r.trust)) {
		return s, message.WithHint(fmt.Errorf("no version of %v is at hand that has the members which the trust line names", r.ref),
			"start from the published one, with --registry or --bundle")
	}
	return s, nil
}

// belongs reports whether a version is one of the environment that the lists are for,
// and not only of the same name. Otherwise a pin alone would decide who reads it.
func (r roster) belongs(tip *Base) bool {
	return tip.pack.Members != nil || r.lists[0].Succeeds([]*crypto.Key{tip.pack.Key()})
}

// sides returns the lists that the next one has to include.
func (r roster) sides(displaced []*Base, note noter) members.Known {
	keys, sides := r.key.Keys(), r.lists
	// The list of a displaced version may hold removals that were made in good faith.
	// Merging it also ends the fork for those who have pinned it.
	for _, b := range displaced {
		other := b.pack.Members
		if other == nil || !other.Related(sides[0]) {
			continue
		}
		if contested := r.contested(other); len(contested) > 0 {
			note("two writers have removed each other, and this machine believes the one that it heard first, so these stay members: %s", message.Some(namesOf(contested)))
		} else if _, err := other.Signer(keys); err == nil {
			sides = sides.With(other)
		}
	}
	return sides
}

func (r roster) merge(sides members.Known, note noter) (list *members.List, err error) {
	keys := r.key.Keys()
	list = sides[0]
	for _, other := range sides[1:] {
		if disputed := list.Disputed(other); len(disputed) > 0 && r.ruling == "" {
			return nil, errDisputed(disputed)
		}
		list, err = list.Merge(other, keys, r.ruling == KeepDisputed)
		if err != nil {
			return nil, err
		}
	}
	if _, err := list.Signer(keys); err != nil {
		return nil, err
	}
	if len(sides) > 1 {
		noteMerge(list, sides, note)
	}
	return list, nil
}

func (r roster) contested(other *members.List) []members.Member {
	for _, list := range r.lists {
		if contested := list.Contested(other); len(contested) > 0 {
			return contested
		}
	}
	return nil
}

func namesOf(group []members.Member) (names []string) {
	for _, m := range group {
		names = append(names, m.Name)
	}
	return names
}

func errDisputed(disputed []members.Member) error {
	return message.WithHint(fmt.Errorf("a writer who has been removed has also removed others, perhaps before they knew and perhaps after: %s", message.Some(namesOf(disputed))),
		"add `--disputed keep` if those are to stay members, or `--disputed remove` if not")
}

func noteMerge(list *members.List, merged []*members.List, note noter) {
	note("the members were changed in two places at once, so %s has a new key", list.Environment)
	var out []string
	for _, side := range merged {
		for _, m := range side.Members {
			if now, stays := list.Find(m.Identity); !stays && !slices.Contains(out, m.Name) {
				out = append(out, m.Name)
			} else if stays && now != m {
				note("the two differed on the member %s, who is now the %s %s", m.Name, now.Role, now.Name)
			}
		}
	}
	if len(out) > 0 {
		note("these were removed on one side, or added by a writer who was, and are no members: %s", message.Some(out))
	}
}

// build is Draft.Build with the right key, and a signature if there are members.
func (s signing) build(d *pack.Draft) (*pack.Pack, error) {
	if s.list == nil {
		return d.Build(s.shared)
	}
	writer, err := s.list.Signer(s.keys)
	if err != nil {
		return nil, err
	}
	key, err := s.list.Unlock(s.keys)
	if err != nil {
		return nil, err
	}
	p, err := d.Build(key)
	if err != nil {
		return nil, err
	}
	exposure, err := s.exposure()
	if err != nil {
		return nil, err
	}
	return p.Signed(s.list, writer, exposure, isSecret)
}

func isSecret(v pack.Var) bool { return !secret.IsPlain(v) }

// exposure returns the values that the sources knew to be exposed, and all those of
// a source whose key a former member holds. So it covers a removal, a value that was
// set while a removal was on its way, and a rollback to, or a copy of, a version from before one.
func (s signing) exposure() (pack.Exposure, error) {
	exposure := pack.Exposure{}
	for _, p := range s.sources {
		if err := exposure.Inherit(p, s.list); err != nil {
			return nil, err
		}
		if p.Members == nil {
			continue
		}
		for _, outsider := range s.list.Outsiders(p.Members) {
			if outsider.Name != s.harmless {
				exposure.Add(p, outsider)
			}
		}
	}
	exposure.AddAll(s.exposed)
	return exposure, nil
}

// The kinds of difference between two lists of members.
const (
	memberItem pack.ItemKind = "member"
	keyItem    pack.ItemKind = "key"
)

// diffWithMembers is pack.Diff, and then what differs in the members and their key.
func diffWithMembers(from, to *pack.Pack) []pack.Difference {
	differences := pack.Diff(from, to)
	var before, after []members.Member
	if from != nil && from.Members != nil {
		before = from.Members.Members
	}
	if to.Members != nil {
		after = to.Members.Members
	}
	for _, m := range before {
		if !slices.Contains(after, m) {
			differences = append(differences, pack.Difference{Change: pack.Removed, Kind: memberItem, Name: m.Name})
		}
	}
	for _, m := range after {
		if !slices.Contains(before, m) {
			differences = append(differences, pack.Difference{Change: pack.Added, Kind: memberItem, Name: m.Name, Now: string(m.Role)})
		}
	}
	if from != nil && !from.Key().Equal(to.Key()) {
		differences = append(differences, pack.Difference{Change: pack.Changed, Kind: keyItem})
	}
	return differences
}
