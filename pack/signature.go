package pack

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/members"
)

// The files that a pack with members has. docs/members-format.md describes them.
const (
	// membersFile is a file only in a pack directory. A bundle and a sealed version
	// have the list outside their ciphertext, since it leads to their key.
	membersFile     = "envofs.members"
	signatureFile   = "envofs.signature"
	signatureFormat = "envofs-signature-v1"
)

// notGenuine says whom to ask, if list is there to tell. A hint that err has is kept.
func notGenuine(err error, list *members.List) error {
	writer := "a writer of the environment"
	if list != nil {
		writer = list.AWriter()
	}
	if message.HintOf(err) == "" {
		err = message.WithHint(err, "ask %s to publish it again", writer)
	}
	return err
}

// Signed returns p with a list of members, signed by one of its writers. p was
// built with the list's key. isSecret tells the exposed variables that are worth rotating.
func (p *Pack) Signed(list *members.List, writer *crypto.Key, exposure Exposure, isSecret func(Var) bool) (*Pack, error) {
	signed := &Pack{key: p.key, files: slices.Clone(p.files), trees: p.trees, Members: list}
	if len(exposure) > 0 {
		signed.files = append(signed.files, exposure.seal(p, isSecret))
	}
	if err := sortFiles(signed.files); err != nil {
		return nil, err
	}
	identity := writer.Identity()
	signature := base64.StdEncoding.EncodeToString(writer.Sign(signed.statement(identity)))
	line := fmt.Appendln(nil, signatureFormat, identity, signature)
	files := append(signed.files, File{Path: signatureFile, Content: crypto.Seal(line)})
	return access{key: p.key, members: list}.open(files, p.trees, authenticated)
}

// statement returns what a writer signs: the list, and a digest of every file. So
// it covers whatever a later envofs adds to a pack.
func (p *Pack) statement(signer crypto.Identity) []byte {
	text := fmt.Appendf(nil, "%s\nby %v\nmembers %v\n", signatureFormat, signer, p.Members.ID())
	for _, f := range p.files {
		if f.Path != signatureFile {
			text = fmt.Appendf(text, "file %v %s\x00", digestOf(f.Content), f.Path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.trees)) {
		text = fmt.Appendf(text, "skill %v %s\x00", p.trees[name].Digest(), name)
	}
	return text
}

// checkSignature sets Signer. It runs before any box is opened, since a reader has
// the key and can seal what they like.
func (p *Pack) checkSignature() error {
	file, present := p.file(signatureFile)
	switch {
	case p.Members == nil && present:
		return notGenuine(errors.New("it is signed, but its list of members is missing"), nil)
	case p.Members == nil:
		return nil
	case p.Members.Environment != p.Manifest.Ref().String():
		return notGenuine(fmt.Errorf("it holds %q, but has the members of %s", p.Manifest.Ref(), p.Members.Environment), p.Members)
	case !present:
		return notGenuine(errors.New("it has members, but no signature"), p.Members)
	}
	identity, signature, ok := parseSignature(file)
	if !ok || !identity.Signed(p.statement(identity), signature) {
		return notGenuine(errors.New("its signature does not match, so it was changed after it was signed"), p.Members)
	}
	p.Signer, _ = p.Members.Find(identity)
	if p.Signer.Role != members.Writer {
		return notGenuine(errors.New("it is signed by someone who is not a writer"), p.Members)
	}
	return nil
}

func parseSignature(file File) (identity crypto.Identity, signature []byte, ok bool) {
	const longest = 512
	if file.Content.Len() > longest {
		return identity, nil, false
	}
	fields := strings.Split(strings.TrimSuffix(string(file.text()), "\n"), " ")
	if len(fields) != 3 || fields[0] != signatureFormat {
		return identity, nil, false
	}
	identity, err := crypto.ParseIdentity(fields[1])
	if err != nil {
		return identity, nil, false
	}
	signature, err = base64.StdEncoding.Strict().DecodeString(fields[2])
	return identity, signature, err == nil
}

// membersEnvelope is empty for a pack with a shared key.
func (p *Pack) membersEnvelope() []byte {
	if p.Members == nil {
		return nil
	}
	return p.Members.Seal(p.key)
}

// Trust returns the line by which a project file names the pack's members. It is
// empty for a pack with a shared key.
func (p *Pack) Trust() string {
	if p.Members == nil {
		return ""
	}
	return p.Members.ID().String()
}

// Meets reports whether the pack's members are those that a trust line names, or
// were made from them. Any pack meets an empty line.
func (p *Pack) Meets(trust string) bool {
	return trust == "" || p.Members != nil && p.Members.Meets(trust)
}

// CheckAgainst refuses p if someone who knows a list of its environment's members
// must not take it.
func (p *Pack) CheckAgainst(known *members.List) error {
	switch {
	case p.Members == nil:
		return fmt.Errorf("it is not signed, and %s has members", known.Environment)
	case !known.Related(p.Members):
		return fmt.Errorf("its members are not those of the %s that this machine knows", known.Environment)
	case !known.Accepts(p.Members, p.Signer.Identity):
		return fmt.Errorf("it is signed by %s, who is not a writer of %s any more", p.Signer.Name, known.Environment)
	case !p.Members.Includes(known.ID()) && len(known.Contested(p.Members)) > 0:
		return fmt.Errorf("its members were changed by someone who is not a writer of %s any more, and who removed their remover", known.Environment)
	}
	return nil
}
