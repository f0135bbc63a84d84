// Package members is the list of who may read an environment, and who may change it.
//
// A [List] holds the environment's key, wrapped for each member, and every change
// that has led to the present members. A change names the lists that it follows by
// their hashes, and is signed by a writer of each. So a list that includes a known
// one can only have been made by that one's writers, or by those whom they let in.
//
// docs/members-format.md describes the text.
package members

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// A Role says what a member may do.
type Role string

// The roles.
const (
	Reader Role = "reader" // opens versions
	Writer Role = "writer" // also makes versions, and changes the members
)

// A Member is one key that opens the environment.
type Member struct {
	Name     string          `json:"name"`
	Role     Role            `json:"role"`
	Identity crypto.Identity `json:"identity"`
}

const maxNameLength = 64

// ValidName reports whether a member may have this name. Such a name is safe in
// a terminal and on a command line.
func ValidName(name string) bool {
	return name != "" && len(name) <= maxNameLength && name[0] != '-' && !strings.ContainsFunc(name, notInName)
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._@+-", r)
}

// SameName reports whether two names differ in no more than their case.
func SameName(a, b string) bool { return strings.EqualFold(a, b) }

// NameFrom makes a valid name of any text.
func NameFrom(text string) string {
	name := strings.TrimLeft(strings.Join(strings.FieldsFunc(text, notInName), "-"), "-")
	if name == "" {
		return "founder"
	}
	return name[:min(len(name), maxNameLength)]
}

// An ID names one list, with all of its history. It is the hash of the last change.
type ID [sha256.Size]byte

const idPrefix = "list1"

// String returns the ID as a trust line has it.
func (id ID) String() string { return idPrefix + crypto.Base32().EncodeToString(id[:]) }

// MarshalText writes String.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// ParseID reads what String wrote.
func ParseID(text string) (ID, error) {
	raw, err := crypto.Base32().DecodeString(strings.TrimPrefix(text, idPrefix))
	if err != nil || len(raw) != len(ID{}) || ID(raw).String() != text {
		return ID{}, errors.New("it is not what `envofs members list` shows as the trust line")
	}
	return ID(raw), nil
}

// A change is one signed step of a list's history.
type change struct {
	id ID
	// after are the lists that it follows: none for the first change, two for a merge.
	after []ID
	// In the first change, succeeds shows that its signer held the shared key, and
	// sharedLocator is the locator that this key has as a member.
	succeeds, sharedLocator string
	// The members are those of after[0], less removed, and then added.
	removed []crypto.Identity
	added   []Member
	// kept are the versions by a removed writer that the signer had, each a Statement in base64.
	kept []string
	// keyCheck stands for the environment's key, and wrapsDigest for its wrapped copies.
	keyCheck, wrapsDigest string
	signer                crypto.Identity

	// body is the lines that are signed, and signature is in base64.
	body, signature string
}

func (c *change) isMerge() bool { return len(c.after) > 1 }

// A List is the members of one environment. It is never changed.
type List struct {
	// Environment is PROJECT/ENV.
	Environment string
	// Members are in the order in which they were added.
	Members []Member

	text    string
	changes []*change // each comes after those that it follows, so the last is the list's own
	byID    map[ID]*change
	wraps   string // the lines at the end of text, with the environment's key for each member
}

func (l *List) last() *change { return l.changes[len(l.changes)-1] }

// ID names the list.
func (l *List) ID() ID { return l.last().id }

// Text returns the list in plaintext, as Parse reads it.
func (l *List) Text() string { return l.text }

// Includes reports whether l is the named list, or was made from it.
func (l *List) Includes(id ID) bool { return l.byID[id] != nil }

// Meets is Includes for an ID in the form of a trust line.
func (l *List) Meets(trust string) bool {
	id, err := ParseID(trust)
	return err == nil && l.Includes(id)
}

// Related reports whether two lists go back to the same first change.
func (l *List) Related(other *List) bool { return l.changes[0].id == other.changes[0].id }

// Find returns the member with this identity.
func (l *List) Find(identity crypto.Identity) (Member, bool) { return find(l.Members, identity) }

func find(members []Member, identity crypto.Identity) (Member, bool) {
	i := slices.IndexFunc(members, func(m Member) bool { return m.Identity == identity })
	if i < 0 {
		return Member{}, false
	}
	return members[i], true
}

// Named returns the member with this name, in whatever case.
func (l *List) Named(name string) (Member, bool) { return named(l.Members, name) }

func named(members []Member, name string) (Member, bool) {
	i := slices.IndexFunc(members, func(m Member) bool { return SameName(m.Name, name) })
	if i < 0 {
		return Member{}, false
	}
	return members[i], true
}

// Writers returns the names of the writers.
func (l *List) Writers() (names []string) {
	for _, m := range l.Members {
		if m.Role == Writer {
			names = append(names, m.Name)
		}
	}
	return names
}

// AWriter words whom to ask, as in "a writer of acme/dev (ann, bob)".
func (l *List) AWriter() string { return aWriter(l.Environment, l.Writers()) }

func aWriter(environment string, writers []string) string {
	return fmt.Sprintf("a writer of %s (%s)", environment, message.Some(writers))
}

// AddedBy returns the name of the writer who let a member in.
func (l *List) AddedBy(m Member) string {
	// A merge adds again those of its second list, so the earliest change is the true one.
	var adder *change
	for _, c := range l.changes {
		if slices.Contains(c.removed, m.Identity) && len(c.after) == 1 {
			adder = nil
		}
		if _, adds := find(c.added, m.Identity); adds && adder == nil {
			adder = c
		}
	}
	if adder == nil {
		return ""
	}
	return l.nameOf(adder.signer)
}

// nameOf returns the latest name of a present or former member.
func (l *List) nameOf(identity crypto.Identity) string {
	for _, c := range slices.Backward(l.changes) {
		if m, adds := find(c.added, identity); adds {
			return m.Name
		}
	}
	return ""
}

// membersAt returns the members after a change.
func (l *List) membersAt(c *change) (members []Member) {
	gone := map[crypto.Identity]bool{}
	for {
		for _, m := range slices.Backward(c.added) {
			if !gone[m.Identity] {
				members = append(members, m)
			}
		}
		for _, identity := range c.removed {
			gone[identity] = true
		}
		if len(c.after) == 0 {
			slices.Reverse(members)
			return members
		}
		c = l.byID[c.after[0]]
	}
}

// applyTo overwrites members.
func (c *change) applyTo(members []Member) []Member {
	for _, identity := range c.removed {
		members = slices.DeleteFunc(members, func(m Member) bool { return m.Identity == identity })
	}
	return append(members, c.added...)
}

// isWriterAt is membersAt for one identity, and looks no further back than it must.
func (l *List) isWriterAt(c *change, identity crypto.Identity) bool {
	for {
		if m, adds := find(c.added, identity); adds {
			return m.Role == Writer
		}
		if len(c.after) == 0 || slices.Contains(c.removed, identity) {
			return false
		}
		c = l.byID[c.after[0]]
	}
}
