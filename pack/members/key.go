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

// Unlock returns the environment's key, given the keys that a person holds. One of
// those may be that key itself.
func (l *List) Unlock(keys []*crypto.Key) (*crypto.Key, error) {
	for _, key := range keys {
		if keyCheck(key) == l.last().keyCheck {
			return key, nil
		}
		public := key.WrappingKey()
		i := slices.IndexFunc(l.Members, func(m Member) bool { return m.Identity.Wrapping == public })
		if i < 0 {
			continue
		}
		unwrapped, err := key.Unwrap(decode(l.wrapping[i]), heading(l.Environment), "the members of "+l.Environment)
		if err != nil || keyCheck(unwrapped) != l.last().keyCheck {
			return nil, message.WithHint(fmt.Errorf("the key that is wrapped for %s is not the environment's", l.Members[i].Name),
				"ask %s to run `envofs rekey %s`", l.AWriter(), l.Environment)
		}
		return unwrapped, nil
	}
	return nil, l.errNotAMember(keys)
}

func (l *List) errNotAMember(keys []*crypto.Key) error {
	err := fmt.Errorf("%v %w of %s", keys[0], ErrNotAMember, l.Environment)
	for _, key := range keys {
		if name := l.nameOf(key.Identity()); name != "" {
			err = fmt.Errorf("%w any more: %s was removed", err, name)
			break
		}
	}
	return message.WithHint(err, "send the line that `envofs id` prints to %s, who can add you", l.AWriter())
}

// Signer returns the first of a person's keys that is a writer.
func (l *List) Signer(keys []*crypto.Key) (*crypto.Key, error) {
	if key := writerOfAll(keys, l.Members); key != nil {
		return key, nil
	}
	for _, key := range keys {
		if m, isMember := l.Find(key.Identity()); isMember {
			return nil, message.WithHint(fmt.Errorf("%s is a reader of %s, and only a writer can change it", m.Name, l.Environment),
				"ask %s to make the change", l.AWriter())
		}
	}
	return nil, l.errNotAMember(keys)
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
