package members

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

const (
	// Format starts the text of a list.
	Format = "envofs-members-v1"
	// MaxSize bounds that text. It has room for some 8,000 changes.
	MaxSize = 4 << 20
)

// ErrTooLarge is returned for a list past MaxSize.
var ErrTooLarge = fmt.Errorf("the list of members is larger than the limit of %d MiB", MaxSize>>20)

// heading is the first line of a list. Every signature, hash and wrapped key is bound to it.
func heading(environment string) string { return Format + " " + environment + "\n" }

func encode(raw []byte) string { return base64.StdEncoding.EncodeToString(raw) }

// decode returns nil unless text is what encode writes.
func decode(text string) []byte {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || encode(raw) != text {
		return nil
	}
	return raw
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return encode(sum[:])
}

// formatBody returns the lines of a change that its signature covers.
func (c *change) formatBody() string {
	var body strings.Builder
	for _, id := range c.after {
		fmt.Fprintln(&body, "after", id)
	}
	if len(c.after) == 0 {
		fmt.Fprintln(&body, "succeeds", c.succeeds, c.sharedLocator)
	}
	for _, identity := range c.removed {
		fmt.Fprintln(&body, "remove", identity)
	}
	for _, statement := range c.kept {
		fmt.Fprintln(&body, "keep", statement)
	}
	for _, m := range c.added {
		fmt.Fprintln(&body, "add", m.Identity, m.Role, m.Name)
	}
	fmt.Fprintln(&body, "key", c.keyCheck, c.wrapsDigest)
	fmt.Fprintln(&body, "by", c.signer)
	return body.String()
}

// Parse reads a list and checks its signatures. The changes of known lists have passed
// this before, and need no second check.
func Parse(text string, known []*List) (*List, error) {
	l, err := ParseChecked(text)
	if err != nil {
		return nil, err
	}
	if err := l.verify(known); err != nil {
		return nil, err
	}
	return l, nil
}

func environmentOf(text string) (string, error) {
	line, _, _ := strings.Cut(text, "\n")
	format, environment, _ := strings.Cut(line, " ")
	project, name, _ := strings.Cut(environment, "/")
	validPart := func(part string) bool {
		return part != "" && part != "." && part != ".." && !strings.ContainsFunc(part, notInName)
	}
	switch {
	case len(text) > MaxSize:
		return "", ErrTooLarge
	case format != Format && strings.HasPrefix(format, "envofs-members-"):
		return "", message.WithHint(fmt.Errorf("the list of members has the format %.40q, and this envofs reads %s", format, Format),
			"a newer envofs may read it")
	case format != Format || !validPart(project) || !validPart(name):
		return "", errors.New("the list of members is malformed on line 1")
	}
	return environment, nil
}

// ParseChecked reads a list that Parse has accepted before, and checks no signature.
func ParseChecked(text string) (*List, error) {
	environment, err := environmentOf(text)
	if err != nil {
		return nil, err
	}
	const usualChangeSize = 500
	room := len(text) / usualChangeSize
	l := &List{Environment: environment, text: text, byID: make(map[ID]*change, room)}
	p := &parser{list: l, rest: text, identities: make(map[string]*crypto.Identity, room)}
	p.require(Format)
	for p.err == nil && (len(l.changes) == 0 || strings.HasPrefix(p.rest, "after ")) {
		c := p.change()
		if l.Includes(c.id) {
			p.fail()
		}
		l.changes = append(l.changes, c)
		l.byID[c.id] = c
	}
	if p.err != nil {
		return nil, p.err
	}
	l.wraps, l.Members = p.rest, l.membersAt(l.last())
	if digestOf(l.wraps) != l.last().wrapsDigest {
		return nil, errWraps
	}
	return l, nil
}

var errWraps = errors.New("the wrapped keys in the list of members are not those that a writer signed for its members")

// A parser reads lines of the form "WORD REST". After the first error it finds no more.
type parser struct {
	list       *List // so far
	rest       string
	line       int // the number of the one that was read last
	err        error
	identities map[string]*crypto.Identity // saves parsing each again
	scratch    []byte
}

func (p *parser) fail() {
	if p.err == nil {
		p.err = fmt.Errorf("the list of members is malformed on line %d", p.line)
	}
}

// take reads the next line if it starts with word.
func (p *parser) take(word string) (value string, found bool) {
	line, rest, whole := strings.Cut(p.rest, "\n")
	first, value, _ := strings.Cut(line, " ")
	if p.err != nil || !whole || first != word || value == "" {
		return "", false
	}
	p.rest = rest
	p.line++
	return value, true
}

func (p *parser) require(word string) string {
	value, found := p.take(word)
	if !found {
		p.line++
		p.fail()
	}
	return value
}

// each reads the lines that start with word, up to the first that does not.
func (p *parser) each(word string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			value, found := p.take(word)
			if !found || !yield(value) {
				return
			}
		}
	}
}

func (p *parser) change() *change {
	c, start := new(change), p.rest
	for text := range p.each("after") {
		id := p.earlier(text)
		if !p.list.Includes(id) || len(c.after) == 2 || slices.Contains(c.after, id) {
			p.fail()
		}
		c.after = append(c.after, id)
	}
	if len(p.list.changes) == 0 {
		c.succeeds, c.sharedLocator, _ = strings.Cut(p.require("succeeds"), " ")
	}
	for text := range p.each("remove") {
		c.removed = append(c.removed, p.identity(text))
	}
	for text := range p.each("keep") {
		if len(decode(text)) != len(Statement{}) {
			p.fail()
		}
		c.kept = append(c.kept, text)
	}
	for text := range p.each("add") {
		c.added = append(c.added, p.member(text))
	}
	c.keyCheck, c.wrapsDigest, _ = strings.Cut(p.require("key"), " ")
	c.signer = p.identity(p.require("by"))
	c.body = start[:len(start)-len(p.rest)]
	c.signature = p.require("signature")
	p.scratch = append(append(p.scratch[:0], heading(p.list.Environment)...), start[:len(start)-len(p.rest)]...)
	c.id = sha256.Sum256(p.scratch)
	return c
}

// earlier returns the ID that text names, or the zero one. That is nearly always the
// last change's, which is quicker to spell than text is to decode.
func (p *parser) earlier(text string) ID {
	if len(p.list.changes) > 0 && p.list.ID().String() == text {
		return p.list.ID()
	}
	id, _ := ParseID(text)
	return id
}

func (p *parser) identity(text string) crypto.Identity {
	if identity, known := p.identities[text]; known {
		return *identity
	}
	identity, err := crypto.ParseIdentity(text)
	if err != nil {
		p.fail()
	}
	p.identities[text] = &identity
	return identity
}

func (p *parser) member(text string) Member {
	identity, rest, _ := strings.Cut(text, " ")
	role, name, _ := strings.Cut(rest, " ")
	m := Member{name, Role(role), p.identity(identity)}
	if !ValidName(name) || m.Role != Reader && m.Role != Writer {
		p.fail()
	}
	return m
}
