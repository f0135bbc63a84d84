package pack

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

const (
	recordFile   = "version.enc"
	recordFormat = "envofs-version-v1"
	// recordNotice starts the env file of a pack whose record marks a variable as
	// secret or bound. Otherwise, deleting the record would take that protection away.
	recordNotice = "# envofs: " + recordFile + " marks secrets\n"
)

// A record is the content of version.enc: what envofs knows of a version beyond
// the format. Its box authenticates it, and through its digests it vouches for
// the rest of the pack.
//
// A version's ID is the hash of the record's text, so a field that is added later
// is covered too. A field that a reader must not ignore needs a new Format.
type record struct {
	Format string `json:"format"`
	Version
	Parents []ID   `json:"parents,omitempty"`
	Author  string `json:"author,omitempty"`
	Message string `json:"message,omitempty"`
	// Boxes holds the digests of secrets.enc and the other boxes.
	Boxes map[string]Digest `json:"boxes"`
	// States holds the state of each item that is in neither box.
	States map[Item]string `json:"states"`
	// Changes is a map[ID][]Item. It gives the version that last changed or removed
	// each item, where the zero ID is this one. Only a writer needs it parsed.
	Changes json.RawMessage `json:"changes"`
	// Bases is a []recordedBasis, in a version that was made from a signed one. It is
	// parsed only by a writer, and by a reader who knows a later list of members.
	Bases json.RawMessage `json:"bases,omitempty"`
}

// A Digest is a SHA-256.
type Digest [sha256.Size]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText writes hex digits.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (d *Digest) UnmarshalText(text []byte) error { return decodeHex(d[:], text) }

func digestOf(content crypto.Sealed) (digest Digest) {
	sum := sha256.New()
	chunk := make([]byte, min(max(content.Len(), 1), 32<<10))
	defer clear(chunk)
	_, _ = io.CopyBuffer(sum, content.Reader(), chunk) // memory cannot fail to be read
	sum.Sum(digest[:0])
	return digest
}

// boxDigests returns the value of record.Boxes for a pack with these files.
func boxDigests(files []File) map[string]Digest {
	digests := map[string]Digest{}
	for _, f := range files {
		if isBox(f.Path) {
			digests[f.Path] = digestOf(f.Content)
		}
	}
	return digests
}

// openRecord sets the pack's Version, from its record if it has one. envFile is
// the plaintext of secrets.enc.
func (p *Pack) openRecord(envFile []byte) error {
	boxes := boxDigests(p.files)
	file, present := p.file(recordFile)
	if !present {
		if p.Members != nil {
			return notGenuine(errors.New("it has members, but no "+recordFile), p.Members)
		}
		if bytes.HasPrefix(envFile, []byte(recordNotice)) {
			return errors.New(recordFile + " is missing, and it says which variables are secret or bound")
		}
		p.Version = unrecordedVersion(p.Manifest, boxes[secretsFile])
		return nil
	}
	errAltered := errors.New(recordFile + " was altered, or the pack mixes files of different versions")
	text, err := crypto.OpenBox(p.key, p.Manifest.context("version"), file.text())
	if errors.Is(err, crypto.ErrMismatch) {
		return errAltered
	}
	if err == nil {
		p.record, err = parseRecord(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", recordFile, err)
	}
	if !maps.Equal(boxes, p.record.Boxes) {
		return errAltered
	}
	p.Version, p.Author, p.Message = p.record.Version, p.record.Author, p.record.Message
	return nil
}

func parseRecord(text []byte) (*record, error) {
	r := new(record)
	err := json.Unmarshal(text, r)
	if r.Format != recordFormat && r.Format != "" {
		return nil, errNewerFormat(r.Format, recordFormat)
	}
	if err != nil {
		return nil, err
	}
	r.ID = idOf(text)
	return r, nil
}

func errNewerFormat(found, known string) error {
	return message.WithHint(fmt.Errorf("its format is %.40q, and this envofs reads %s", found, known), "a newer envofs may read it")
}

// changedBy returns the version that last changed each item.
func (r *record) changedBy() map[Item]ID {
	var groups map[ID][]Item
	_ = json.Unmarshal(r.Changes, &groups) // an item that is left out counts as changed just now
	versions := map[Item]ID{}
	for id, items := range groups {
		if id == (ID{}) {
			id = r.ID
		}
		for _, item := range items {
			versions[item] = id
		}
	}
	return versions
}
