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
	ref   pack.Ref
	key   *crypto.Key
	trust string
	// lists are the latest ones, of which the next version must include each.
	lists []*members.List
}

// newRoster gathers the lists of this machine and of the bases, and marks each base
// that one of them does not vouch for. A base may have been opened before the one
// that tells of its signer's removal.
func newRoster(ref pack.Ref, key *crypto.Key, trust string, bases []*Base) (roster, error) {
	r := roster{ref: ref, key: key, trust: trust}
	pinned, err := source.Pinned(ref.String())
	if err != nil {
		return r, err
	}
	// A name that two lists have given out stays with the first, so those that others see lead.
	for _, b := range slices.Backward(bases) {
		if b.untrusted == nil && b.pack.Members != nil {
			r.lists = members.Latest(r.lists, b.pack.Members)
		}
	}
	for _, list := range pinned {
		r.lists = members.Latest(r.lists, list)
	}
	for _, b := range bases {
		for _, list := range r.lists {
			if b.untrusted == nil && !b.own {
				b.untrusted = b.pack.CheckAgainst(list)
			}
		}
	}
	return r, nil
}

// isCurrent reports whether p has every change of members that is known.
func (r roster) isCurrent(p *pack.Pack) bool {
	return p.Meets(r.trust) && !slices.ContainsFunc(r.lists, func(l *members.List) bool { return !p.Meets(l.ID().String()) })
}

// errUntrusted stops a merge with a version that no present writer has signed.
func errUntrusted(b *Base, ours *pack.Pack) error {
	text := fmt.Sprintf("cannot merge %v: %v", b, b.untrusted)
	if differences := pack.Diff(ours, b.pack); ours != nil && len(differences) > 0 {
		text += "; it differs in " + message.Some(itemsOf(differences))
	}
	return errors.New(text)
}

// displace makes d follow a version that is not trusted, so that those who took it
// before they knew better can move on. Its number is anyone's choice, and must not
// use up the numbers that are left.
func displace(d *pack.Draft, b *Base) {
	const longestLeap = 1000
	v := b.pack.Version
	v.Number = min(v.Number, d.Manifest.PackVersion+longestLeap)
	d.Follow(v)
}

// A signing seals a draft: with the shared key, or for the members and signed.
type signing struct {
	keys   []*crypto.Key
	shared *crypto.Key
	list   *members.List // nil for a shared key
	// sources are the versions whose values the draft may have.
	sources []*pack.Pack
	// harmless names a member who is being removed, and whose key no outsider holds.
	harmless string
}

// signing merges the lists. tips are the versions that the next is made from, ours
// first, and displaced are those that it follows without trusting them.
func (r roster) signing(tips, displaced []*Base, note noter) (s signing, err error) {
	s = signing{keys: r.key.Keys(), shared: r.key}
	for _, tip := range tips {
		// Someone who has moved to a key of their own goes on with the one that their team shares.
		s.shared, s.sources = tip.pack.Key(), append(s.sources, tip.pack)
	}
	if len(r.lists) > 0 {
		s.list, err = r.merge(displaced, note)
		if err != nil {
			return s, err
		}
	}
	if r.trust != "" && (s.list == nil || !s.list.Meets(r.trust)) {
		return s, message.WithHint(fmt.Errorf("no version of %v is at hand that has the members which the trust line names", r.ref),
			"start from the published one, with --registry or --bundle")
	}
	return s, nil
}

func (r roster) merge(displaced []*Base, note noter) (list *members.List, err error) {
	keys := r.key.Keys()
	list, merged := r.lists[0], r.lists[:1:1]
	for _, other := range r.lists[1:] {
		list, err = list.Merge(other, keys)
		if err != nil {
			return nil, err
		}
		merged = append(merged, other)
	}
	// A removed writer may have removed someone too, before they knew. That stands,
	// since the error is the safer one. Those whom they added stay out.
	for _, b := range displaced {
		if other := b.pack.Members; other != nil && other.Related(list) && !list.Includes(other.ID()) {
			if next, err := list.Merge(other, keys); err == nil {
				list, merged = next, append(merged, other)
			}
		}
	}
	if _, err := list.Signer(keys); err != nil {
		return nil, err
	}
	if len(merged) > 1 {
		noteMerge(list, merged, note)
	}
	return list, nil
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
	exposure.Apply(p, func(v pack.Var) bool { return !secret.IsPlain(v) })
	return p.Signed(s.list, writer, exposure)
}

// exposure returns the values that the sources knew to be exposed, and all those of
// a source whose key a former member holds. So it covers a removal, a value that was
// set while a removal was on its way, and a rollback to a version from before one.
func (s signing) exposure() (exposure pack.Exposure, err error) {
	for _, p := range s.sources {
		earlier, err := p.Exposure()
		if err != nil {
			return exposure, err
		}
		exposure.Inherit(earlier)
	}
	for _, p := range s.sources {
		if p.Members == nil {
			continue
		}
		for _, outsider := range s.list.Outsiders(p.Members) {
			if outsider.Name != s.harmless {
				exposure.Add(p, outsider.Name)
			}
		}
	}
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
