package pack

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
)

// A sealed environment keeps each version without any plaintext, and each skill once:
//
//	v1/pack.sealed    a SealedHeader on one line, any list of members, then a sealedBody, sealed and bound to that line
//	skills/NAME       a sealed skill
const (
	SealedFile   = "pack.sealed"
	sealedFormat = "envofs-sealed-v1"
)

// A SealedHeader is what can be told of a sealed version without its key.
type SealedHeader struct {
	Format string `json:"format"`
	// Version has no ancestors here.
	Version
	// Skills are the names of the sealed skills that the version holds.
	Skills []string `json:"skills"`
	// Members is the length of the list that follows the header. A shared key has none.
	Members int `json:"members,omitempty"`
}

type sealedBody struct {
	Files  []sealedBodyFile  `json:"files"`
	Skills []sealedBodySkill `json:"skills"` // in the order of the header's
}

// A sealedBodyFile is a file that belongs to no skill, such as the manifest.
type sealedBodyFile struct {
	Path       string `json:"path"`
	Executable bool   `json:"executable,omitempty"`
	Data       []byte `json:"data"`
}

type sealedBodySkill struct {
	Name   string `json:"name"`
	Digest Digest `json:"digest"`
	Files  int    `json:"files"`
	Bytes  int    `json:"bytes"`
}

var errDamagedSealed = errors.New(SealedFile + " is damaged")

// IsSealed reports whether a version's directory has the sealed form.
func IsSealed(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, SealedFile))
	return err == nil
}

// Sealed returns the content of the version's SealedFile. Tree.WriteSealed gives
// the skills that it refers to.
func (p *Pack) Sealed() []byte {
	version := Version{ID: p.Version.ID, Number: p.Version.Number, CreatedAt: p.Version.CreatedAt}
	list := p.membersEnvelope()
	header, body := SealedHeader{sealedFormat, version, []string{}, len(list)}, sealedBody{}
	for _, f := range p.files {
		body.Files = append(body.Files, sealedBodyFile{f.Path, f.Executable, f.text()})
	}
	for _, t := range p.Skills() {
		header.Skills = append(header.Skills, t.SealedName(p.key))
		body.Skills = append(body.Skills, sealedBodySkill{t.Name, t.Digest(), t.Files, t.Bytes})
	}
	line, _ := json.Marshal(header) // neither has a type that can fail
	plain, _ := json.Marshal(body)
	return p.key.Vault().Seal(slices.Concat(line, []byte("\n"), list), plain, string(line))
}

// ReadSealedHeader reads the header of the sealed version in dir. Nothing
// authenticates it.
func ReadSealedHeader(dir string) (SealedHeader, error) {
	file, _, err := disk.OpenRegular(filepath.Join(dir, SealedFile))
	if err != nil {
		return SealedHeader{}, err
	}
	defer file.Close()
	line, err := bufio.NewReaderSize(io.LimitReader(file, MaxSize), 512).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return SealedHeader{}, err
	}
	return parseSealedHeader(line)
}

func parseSealedHeader(line []byte) (header SealedHeader, err error) {
	if json.Unmarshal(line, &header) != nil {
		return header, errDamagedSealed
	}
	if header.Format != sealedFormat {
		return header, errNewerFormat(header.Format, sealedFormat)
	}
	return header, nil
}

// PeekVersion returns what the version in dir claims to be, without a key. Its
// ID is right unless dir is a pack directory with a record.
func PeekVersion(dir string) (Version, error) {
	if header, err := ReadSealedHeader(dir); !disk.IsAbsent(err) {
		return header.Version, err
	}
	m, err := ReadManifest(dir)
	if err != nil {
		return Version{}, err
	}
	text, err := disk.ReadRegular(filepath.Join(dir, secretsFile), maxBoxSize, errBoxTooLarge(secretsFile))
	return unrecordedVersion(m, sha256.Sum256(text)), err
}

// openSealed opens the sealed version in dir, and none of its skills.
func openSealed(dir string, keyring Keyring) (*Pack, error) {
	text, err := disk.ReadRegular(filepath.Join(dir, SealedFile), MaxSize, ErrTooLarge)
	if err != nil {
		return nil, err
	}
	line, rest, _ := bytes.Cut(text, []byte("\n"))
	header, err := parseSealedHeader(line)
	if err != nil {
		return nil, err
	}
	if header.Members < 0 || header.Members > len(rest) {
		return nil, errDamagedSealed
	}
	list, sealed := rest[:header.Members], rest[header.Members:]
	a, err := unlock(keyring, list, func(key *crypto.Key) bool {
		_, err := key.Vault().Open(nil, sealed, string(line))
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	sealer := sealerOf(a.key)
	plain, err := sealer.vault.Open(sealed[:0], sealed, string(line))
	if err != nil {
		return nil, mismatch(a.key, SealedFile+" was altered")
	}
	var body sealedBody
	if json.Unmarshal(plain, &body) != nil || len(body.Skills) != len(header.Skills) {
		return nil, errDamagedSealed
	}
	var files []File
	for _, f := range body.Files {
		if checkPath(strings.TrimSuffix(f.Path, "/")) != nil {
			return nil, errDamagedSealed
		}
		files = append(files, File{f.Path, f.Executable, crypto.Seal(f.Data)})
	}
	trees, skillsDir := map[string]*Tree{}, filepath.Join(filepath.Dir(dir), SkillsDir)
	for i, s := range body.Skills {
		name := header.Skills[i]
		if !ValidName(name) {
			return nil, errDamagedSealed
		}
		tree := &Tree{
			Name: s.Name, Files: s.Files, Bytes: s.Bytes, digest: s.Digest,
			sum: maphash.String(sumSeed, name+string(s.Digest[:])), sealed: newSealedFile(sealer, skillsDir, name),
		}
		if a.members != nil {
			tree.sealed.signed = &s
		}
		trees[s.Name] = tree
	}
	return a.open(files, trees, authenticated)
}

// HoldSkills opens the file of each sealed skill and reads its list of files, so
// that the pack no longer depends on the store. A skill that is intact in an
// earlier pack is shared with that one. Tree.Damage tells of a failure.
func (p *Pack) HoldSkills(earlier *Pack) {
	var unread []*Tree
	for name, t := range p.trees {
		if t.sealed == nil {
			continue
		}
		if old := earlier.Skill(name); old != nil && old.sum == t.sum && old.Damage() == nil {
			p.trees[name] = old
		} else {
			unread = append(unread, t)
		}
	}
	_ = crypto.InParallel(len(unread), func(i int) error { // no job fails
		_, _ = unread[i].list() // Tree.Damage keeps the error
		return nil
	})
}

// Stow frees the memory of a large pack's skills, by moving them to sealed files
// that have no name. A writer can then hold several versions and build a bundle.
// Where there is no room for such files, the skills stay in memory.
func (p *Pack) Stow() {
	const worthwhile = 4 << 20
	trees, size := p.Skills(), 0
	for _, t := range trees {
		if t.inMemory() != nil {
			size += t.Bytes
		}
	}
	if size < worthwhile {
		return
	}
	_ = crypto.InParallel(len(trees), func(i int) error { return trees[i].stow(p.key) })
	for i, f := range p.files {
		p.files[i].Content = f.Content.Detach()
	}
	// The buffers are outside the heap, so the collector sees no reason to run.
	debug.FreeOSMemory()
}
