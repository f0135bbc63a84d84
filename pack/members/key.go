package members

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// ErrNotAMember means that a list has none of a person's keys. It is a crypto.ErrMismatch.
var ErrNotAMember error = notAMember{}

type notAMember struct{}

func (notAMember) Error() string { return "is not a member" }
func (notAMember) Unwrap() error { return crypto.ErrMismatch }

func keyCheck(key *crypto.Key) string { return key.Alias("members key") }

// succession is what only a holder of the shared key can say of a founder.
func succession(shared *crypto.Key, environment string, founder crypto.Identity) string {
	return shared.Alias(fmt.Sprintf("members succession %s %v", environment, founder))
}

// Succeeds reports whether the list was begun by a holder of one of these keys.
func (l *List) Succeeds(keys []*crypto.Key) bool {
	first := l.changes[0]
	return slices.ContainsFunc(keys, func(key *crypto.Key) bool { return first.succeeds == succession(key, l.Environment, first.signer) })
}

// Locator names an identity within this environment, without giving it away.
func (l *List) Locator(identity crypto.Identity) string {
	return locator(l.Environment, identity.Wrapping)
}

// Located returns the member with this Locator.
func (l *List) Located(locator string) (Member, bool) {
	i := slices.IndexFunc(l.Members, func(m Member) bool { return l.Locator(m.Identity) == locator })
	if i < 0 {
		return Member{}, false
	}
	return l.Members[i], true
}

// Holding returns the member that the first of keys is, among those that are one.
func (l *List) Holding(keys []*crypto.Key) (Member, bool) {
	for _, key := range keys {
		if m, found := l.Located(locator(l.Environment, key.WrappingKey())); found {
			return m, true
		}
	}
	return Member{}, false
}

// SharedKey returns the member whose key sealed the environment before it had members.
// That is a founder's own key, or one that a team has shared.
func (l *List) SharedKey() (Member, bool) { return l.Located(l.changes[0].sharedLocator) }

// Unlock returns the environment's key, given the keys that a member holds.
func (l *List) Unlock(keys []*crypto.Key) (*crypto.Key, error) {
	key, err := unwrap(l.Environment, l.wraps, keys)
	if key == nil && err == nil {
		err = errNotAMember(l.Environment, l.Writers(), keys, []*List{l})
	}
	return key, err
}

// Signer returns the first of a person's keys that is a writer.
func (l *List) Signer(keys []*crypto.Key) (*crypto.Key, error) {
	if key := writerOfAll(keys, l.Members); key != nil {
		return key, nil
	}
	if m, isMember := l.Holding(keys); isMember {
		return nil, message.WithHint(fmt.Errorf("%s is a reader of %s, and only a writer can change it", m.Name, l.Environment),
			"ask %s to make the change", l.AWriter())
	}
	return nil, errNotAMember(l.Environment, l.Writers(), keys, []*List{l})
}

// Outsiders returns those who were given the key of an earlier list, and are no
// members now. They can read whatever was sealed with that key.
func (l *List) Outsiders(earlier *List) []Member {
	if !l.Related(earlier) {
		return nil
	}
	var holders []Member
	for _, c := range l.changes {
		switch {
		case c.keyCheck != earlier.last().keyCheck:
		case holders == nil:
			holders = l.membersAt(c)
		default: // a change that keeps the key can only add
			holders = append(holders, c.added...)
		}
	}
	return slices.DeleteFunc(holders, func(m Member) bool {
		_, stays := l.Find(m.Identity)
		return stays
	})
}
