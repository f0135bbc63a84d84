package members

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// An envelope is a list as it travels with a pack:
//
//	the heading
//	writers NAME...      whom to ask; nothing vouches for this line
//	wrap LOCATOR KEY     for each member
//	sealed
//	the changes, sealed with the environment's key
//
// So a registry learns no identity. With one it could make a pack of its own that
// opens for that key, and offer it to a machine that knows no better.
const sealedLine = "\nsealed\n"

// MaxEnvelopeSize leaves room for the line of writers.
const MaxEnvelopeSize = 2 * MaxSize

// Seal returns the list's envelope. key is the environment's.
func (l *List) Seal(key *crypto.Key) []byte {
	head := heading(l.Environment)
	text := fmt.Appendf(nil, "%swriters %s\n%s%s", head, strings.Join(l.Writers(), " "), l.wraps, sealedLine[1:])
	return key.Vault().Seal(text, []byte(l.history()), head)
}

// history returns the text of the changes.
func (l *List) history() string {
	return l.text[len(heading(l.Environment)) : len(l.text)-len(l.wraps)]
}

// Open returns the list in an envelope and the environment's key, given the keys that
// a person holds. One of those may be that key itself. checked returns what Parse
// takes as known. The envelope is overwritten.
func Open(envelope []byte, keys []*crypto.Key, checked func(environment string) []*List) (*List, *crypto.Key, error) {
	if len(envelope) > MaxEnvelopeSize {
		return nil, nil, ErrTooLarge
	}
	clearPart, sealed, whole := bytes.Cut(envelope, []byte(sealedLine))
	text := string(envelope[:min(len(clearPart)+1, len(envelope))]) // with the end of its last line
	environment, err := environmentOf(text)
	if err != nil {
		return nil, nil, err
	}
	head := heading(environment)
	line, wraps, _ := strings.Cut(strings.TrimPrefix(text, head), "\n")
	names, hasWriters := strings.CutPrefix(line, "writers ")
	writers := strings.Split(names, " ")
	if !whole || !hasWriters || slices.ContainsFunc(writers, func(name string) bool { return !ValidName(name) }) {
		return nil, nil, errors.New("the list of members is malformed or cut short")
	}

	key, err := unwrap(environment, wraps, keys)
	if err != nil {
		return nil, nil, err
	}
	if key == nil {
		i := slices.IndexFunc(keys, func(key *crypto.Key) bool {
			_, err := key.Vault().Open(nil, sealed, head)
			return err == nil
		})
		if i < 0 {
			return nil, nil, errNotAMember(environment, writers, keys, checked(environment))
		}
		key = keys[i]
	}
	history, err := key.Vault().Open(sealed[:0], sealed, head)
	if err != nil {
		return nil, nil, errors.New("the list of members was altered")
	}
	l, err := recall(head, history, wraps, checked(environment))
	if err == nil && keyCheck(key) != l.last().keyCheck {
		return nil, nil, errors.New("the list of members is sealed with another key than its writer chose")
	}
	return l, key, err
}

// recall is Parse, but does nothing for a list that is known.
func recall(head string, history []byte, wraps string, known []*List) (*List, error) {
	for _, l := range known {
		if heading(l.Environment) == head && l.wraps == wraps && l.history() == string(history) {
			return l, nil
		}
	}
	return Parse(head+string(history)+wraps, known)
}

// locator names a member's wrapped key, and does not give away their identity.
func locator(environment string, wrappingKey [32]byte) string {
	const length = 16
	return digestOf(heading(environment) + string(wrappingKey[:]))[:length]
}

// unwrap returns the key that is wrapped for the first of keys that has one, or nil.
func unwrap(environment, wraps string, keys []*crypto.Key) (*crypto.Key, error) {
	for _, key := range keys {
		_, rest, found := strings.Cut(wraps, "wrap "+locator(environment, key.WrappingKey())+" ")
		if !found {
			continue
		}
		wrapped, _, _ := strings.Cut(rest, "\n")
		unwrapped, err := key.Unwrap(decode(wrapped), heading(environment), "the members of "+environment)
		if err != nil {
			return nil, errors.New("the key that is wrapped for you was altered")
		}
		return unwrapped, nil
	}
	return nil, nil
}

// errNotAMember takes the lists that might tell who the person was.
func errNotAMember(environment string, writers []string, keys []*crypto.Key, known []*List) error {
	err := fmt.Errorf("%v %w of %s", keys[0], ErrNotAMember, environment)
	if name := formerName(keys, known); name != "" {
		err = fmt.Errorf("%w in this version: %s was removed, unless it is from before they joined", err, name)
	}
	return message.WithHint(err, "send the line that `envofs id` prints to %s, who can add you", aWriter(environment, writers))
}

func formerName(keys []*crypto.Key, known []*List) string {
	for _, l := range known {
		for _, key := range keys {
			if name := l.nameOf(key.Identity()); name != "" {
				return name
			}
		}
	}
	return ""
}
