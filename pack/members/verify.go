package members

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// verify checks each change that no known list has, and then the members.
func (l *List) verify(known []*List) error {
	followed, usedKeys := map[ID]bool{l.ID(): true}, map[string]bool{}
	for i, c := range l.changes {
		for _, id := range c.after {
			followed[id] = true
		}
		if !slices.ContainsFunc(known, func(k *List) bool { return k.Includes(c.id) }) {
			if err := l.verifyChange(c, usedKeys); err != nil {
				return fmt.Errorf("change %d of the list of members %w", i+1, err)
			}
		}
		usedKeys[c.keyCheck] = true
	}
	// A change that leads nowhere is not covered by the list's ID, yet Includes would find it.
	if len(followed) != len(l.changes) {
		return errors.New("the list of members has a change that it was not made from")
	}
	if err := checkDistinct(l.Members); err != nil {
		return err
	}
	return l.checkWraps()
}

// checkWraps wants one line for each member, so that no key is wrapped for anyone else.
func (l *List) checkWraps() error {
	rest := l.wraps
	for _, m := range l.Members {
		line, after, whole := strings.Cut(rest, "\n")
		wrapped, isTheirs := strings.CutPrefix(line, "wrap "+l.Locator(m.Identity)+" ")
		if !whole || !isTheirs || len(decode(wrapped)) != crypto.WrappedSize {
			return errWraps
		}
		rest = after
	}
	if rest != "" {
		return errWraps
	}
	return nil
}

func (l *List) verifyChange(c *change, usedKeys map[string]bool) error {
	byWriter := l.isWriterAt(c, c.signer)
	for _, id := range c.after {
		byWriter = byWriter && l.isWriterAt(l.byID[id], c.signer)
	}
	if !byWriter || !c.signer.Signed([]byte(heading(l.Environment)+c.body), decode(c.signature)) {
		return errors.New("is not signed by a writer")
	}
	keepsKey := len(c.after) == 1 && len(c.removed) == 0 && c.keyCheck == l.byID[c.after[0]].keyCheck
	if usedKeys[c.keyCheck] && !keepsKey {
		return errors.New("uses a key that a former member may hold")
	}
	return nil
}

// checkDistinct refuses two members who could be taken for each other.
func checkDistinct(members []Member) error {
	taken := map[string]bool{}
	for _, m := range members {
		for _, part := range []string{"name " + strings.ToLower(m.Name), string(m.Identity.Signing[:]), string(m.Identity.Wrapping[:])} {
			if taken[part] {
				return fmt.Errorf("the name or a part of the identity of %s is in the list of members twice", m.Name)
			}
			taken[part] = true
		}
	}
	return nil
}
