package members

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// Found begins the list of an environment, with a new key and one writer. shared is
// the key that has sealed the environment until now.
func Found(environment, name string, founder, shared *crypto.Key) (*List, error) {
	identity := founder.Identity()
	c := &change{succeeds: succession(shared, environment, identity), added: []Member{{name, Writer, identity}}}
	c.sharedLocator = locator(environment, shared.WrappingKey())
	return (&List{Environment: environment}).extend(c, founder, nil)
}

// Add returns the list with one more member, and the same key. keys are those of
// the person who makes the change, here and below.
func (l *List) Add(m Member, keys []*crypto.Key) (*List, error) {
	signer, err := l.Signer(keys)
	if err != nil {
		return nil, err
	}
	if present, found := l.Find(m.Identity); found {
		return nil, message.WithHint(fmt.Errorf("that identity is a member of %s already, as %s", l.Environment, present.Name),
			"someone who shares that key gets one of their own from `envofs keygen --rotate`; to change a name or a role, remove the member first")
	}
	if present, found := l.Named(m.Name); found {
		return nil, message.WithHint(fmt.Errorf("%s has a member named %s already", l.Environment, present.Name), "choose another --name")
	}
	key, err := l.Unlock(keys)
	if err != nil {
		return nil, err
	}
	// Whoever holds such a key could read on after their own removal.
	isIt := func(key *crypto.Key) bool { return key.WrappingKey() == m.Identity.Wrapping }
	if isIt(key) || slices.ContainsFunc(keys[1:], isIt) || l.Locator(m.Identity) == l.changes[0].sharedLocator {
		return nil, message.WithHint(fmt.Errorf("that is the identity of a key that others hold too: the key of %s, now or before it had members, or one that you have replaced", l.Environment),
			"ask the new member to get a key of their own from `envofs keygen --rotate`, and for the line that `envofs id` then prints")
	}
	return l.extend(&change{after: []ID{l.ID()}, added: []Member{m}}, signer, key)
}

// Remove returns the list without a member, and with a new key. kept are the member's
// versions that the caller has built on. Any other counts as made after the removal.
func (l *List) Remove(name string, keys []*crypto.Key, kept ...Statement) (*List, error) {
	if _, err := l.Signer(keys); err != nil {
		return nil, err
	}
	m, found := l.Named(name)
	if !found {
		return nil, message.WithHint(fmt.Errorf("%s has no member named %s", l.Environment, name), "`envofs members list %s` lists them", l.Environment)
	}
	others := slices.DeleteFunc(l.Writers(), func(name string) bool { return name == m.Name })
	if len(others) == 0 {
		return nil, message.WithHint(fmt.Errorf("without %s, %s would have no writer", m.Name, l.Environment), "add another with `--role writer` first")
	}
	removal := &change{after: []ID{l.ID()}, removed: []crypto.Identity{m.Identity}}
	for _, statement := range kept {
		removal.kept = append(removal.kept, encode(statement[:]))
	}
	slices.Sort(removal.kept)
	removal.kept = slices.Compact(removal.kept)
	signer := writerOfAll(keys, l.Members, removal.applyTo(slices.Clone(l.Members)))
	if signer == nil {
		return nil, message.WithHint(fmt.Errorf("you are %s, and whoever removes a member makes the new key, and so knows it", m.Name),
			"ask another writer (%s) to remove you", message.Some(others))
	}
	return l.extend(removal, signer, nil)
}

// Rekey returns the same members with a new key.
func (l *List) Rekey(keys []*crypto.Key) (*List, error) {
	signer, err := l.Signer(keys)
	if err != nil {
		return nil, err
	}
	return l.extend(&change{after: []ID{l.ID()}}, signer, nil)
}

// writerOfAll returns the first key that is a writer in each of the groups, or nil.
func writerOfAll(keys []*crypto.Key, groups ...[]Member) *crypto.Key {
	for _, key := range keys {
		identity := key.Identity()
		if !slices.ContainsFunc(groups, func(group []Member) bool { return !hasWriter(group, identity) }) {
			return key
		}
	}
	return nil
}

func hasWriter(members []Member, identity crypto.Identity) bool {
	m, _ := find(members, identity)
	return m.Role == Writer
}

// extend completes and signs a change that follows l, and wraps key for its members.
// A nil key stands for a new one. others are the further lists that it follows.
func (l *List) extend(c *change, signer, key *crypto.Key, others ...*List) (*List, error) {
	if key == nil {
		key = crypto.NewKey()
		defer key.Close()
	}
	var wraps, text strings.Builder
	for _, m := range c.applyTo(slices.Clone(l.Members)) {
		wrapped, err := m.Identity.Wrap(key, heading(l.Environment))
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("no key can be wrapped for the identity of %s", m.Name), "ask them for the line that `envofs id` prints")
		}
		fmt.Fprintln(&wraps, "wrap", l.Locator(m.Identity), encode(wrapped))
	}
	c.keyCheck, c.wrapsDigest, c.signer = keyCheck(key), digestOf(wraps.String()), signer.Identity()
	c.body = c.formatBody()
	c.signature = encode(signer.Sign([]byte(heading(l.Environment) + c.body)))

	changes := slices.Clone(l.changes)
	for _, other := range others {
		changes = append(changes, other.changesSince(l)...)
	}
	text.WriteString(heading(l.Environment))
	for _, c := range append(changes, c) {
		fmt.Fprintf(&text, "%ssignature %s\n", c.body, c.signature)
	}
	// The result passes the checks of a reader, so no one signs a list that would be refused.
	return Parse(text.String()+wraps.String(), append(others, l))
}
