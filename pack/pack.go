// Package pack reads and writes ENVO-PACK v1, and keeps a pack's history.
//
// A pack has three forms: the format's directory and bundle, and the sealed form
// of the local store. Opening one checks every tag, name and limit, and leaves the
// content sealed in memory, with no plaintext but names. Only the skills of the
// sealed form stay on disk until they are needed.
//
// envofs adds a record to each version. It gives the version an identity, lists
// its ancestors, and says which of them last changed each [Item]. [Compare] orders
// two versions, [Diff] compares their content, and [Draft.Merge] joins them.
//
// A pack with members carries their list and a writer's signature, and opens only
// if the two agree. Whether that list is the right one is for the caller to judge,
// with [Pack.CheckAgainst].
package pack

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/members"
)

// The files of a pack, besides the trees below SkillsDir.
const (
	ManifestFile = "manifest.json"
	secretsFile  = "secrets.enc"
	authFile     = "auth.enc"
	SkillsDir    = "skills"
)

// A Pack is one authenticated version of an environment.
type Pack struct {
	Manifest Manifest
	Version  Version
	// Members is nil for a pack with a shared key. Otherwise Signer is the writer
	// among them who has signed all the rest.
	Members *members.List
	Signer  members.Member
	// Author and Message are empty in a pack without a record. Author is the
	// Signer's name, or in a pack without one whatever its maker claimed.
	Author, Message string
	Env             Env
	// Credentials are the entries of auth.enc, of both kinds.
	Credentials []Credential
	// Context is the team's instructions for agents.
	Context crypto.Sealed

	key    *crypto.Key
	record *record          // nil if the pack has none
	trees  map[string]*Tree // the bundled skills
	files  []File           // all other files, sorted by path
	shared *Pack            // is set by Overlay
	sum    uint64           // of all files; it holds only within this process
}

// Key returns the key of the pack's boxes, with which every other form of this
// version is sealed too.
func (p *Pack) Key() *crypto.Key { return p.key }

var sumSeed = maphash.MakeSeed()

// open is access.open for a pack without members.
func open(files []File, trees map[string]*Tree, key *crypto.Key, trust manifestTrust) (*Pack, error) {
	return access{key: key}.open(files, trees, trust)
}

// open makes a Pack of files, whose paths have been checked one by one. A bundled
// skill is among the files or in trees.
func (a access) open(files []File, trees map[string]*Tree, trust manifestTrust) (*Pack, error) {
	if a.members != nil { // a bundle cannot carry empty directories, so no signature covers them
		files = slices.DeleteFunc(files, File.IsDir)
	}
	if err := sortFiles(files); err != nil {
		return nil, err
	}
	p := &Pack{Members: a.members, key: a.key, files: files}
	manifest, ok := p.file(ManifestFile)
	if !ok {
		return nil, errors.New("it has no " + ManifestFile)
	}
	if manifest.Content.Len() > maxManifestSize {
		return nil, errManifestTooLarge
	}
	var err error
	p.Manifest, err = parseManifest(manifest.text())
	if err != nil {
		return nil, err
	}
	p.trees, p.files, err = gatherSkills(p.Manifest, files, trees)
	if err != nil {
		return nil, err
	}
	a.indexSkills(p.trees)
	if err := p.checkSignature(); err != nil {
		return nil, err
	}
	crypto.Discreetly(func() { err = p.openBoxes() })
	if err != nil {
		return nil, err
	}
	if p.Members != nil {
		p.Author = p.Signer.Name
	}
	if err := p.openExtensions(trust); err != nil {
		return nil, err
	}
	p.sum = sumFiles(p.files)
	for _, t := range p.trees {
		p.sum += t.sum
	}
	return p, nil
}

// gatherSkills returns a Tree for each bundled skill of m, and the files that are
// in none of them. files is sorted, and wins over known.
func gatherSkills(m Manifest, files []File, known map[string]*Tree) (trees map[string]*Tree, others []File, err error) {
	trees = map[string]*Tree{}
	size, count, done := 0, 0, 0
	names := m.SkillNames(Bundled)
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(a+"/", b+"/") })
	for _, name := range names {
		first, _ := searchFiles(files, skillPrefix(name))
		end, _ := searchFiles(files, SkillsDir+"/"+name+string('/'+1)) // the first path after those with the prefix
		others = append(others, files[done:first]...)
		done = end
		tree := known[name]
		if first < end {
			tree = newTree(name, slices.Clone(files[first:end])) // a slice of files would keep every skill alive
		}
		if tree == nil {
			return nil, nil, fmt.Errorf("the bundled skill %q is missing", name)
		}
		trees[name] = tree
		size += tree.Bytes
		count += tree.Files
	}
	return trees, append(others, files[done:]...), checkLimits(count, int64(size))
}

func (p *Pack) openBoxes() error {
	text, err := p.openBox(secretsFile, "pack")
	if err != nil {
		return err
	}
	defer text.Close()
	if _, present := p.file(authFile); present || len(p.Manifest.Auth) > 0 {
		if err := p.openAuth(); err != nil {
			return err
		}
	}
	if err := p.openRecord(text.Bytes()); err != nil {
		return err
	}
	p.Env = newEnv(text, p.Credentials)
	return nil
}

func (p *Pack) openAuth() error {
	payload, err := p.openBox(authFile, "auth")
	if errors.Is(err, crypto.ErrMismatch) {
		return errors.New(authFile + " was altered, or belongs to another environment or version")
	}
	if err != nil {
		return err
	}
	defer payload.Close()
	p.Credentials, err = parseAuth(payload.Bytes())
	if err != nil {
		return fmt.Errorf("%s: %w", authFile, err)
	}
	return nil
}

func (p *Pack) openBox(name, layer string) (*crypto.Secret, error) {
	file, ok := p.file(name)
	if !ok {
		return nil, errors.New(name + " is missing")
	}
	if file.Content.Len() > maxBoxSize {
		return nil, errBoxTooLarge(name)
	}
	text := file.Content.Open()
	plain, err := crypto.OpenBox(p.key, p.Manifest.context(layer), text.Bytes())
	switch {
	case errors.Is(err, crypto.ErrMismatch):
		err = mismatch(p.key, "the pack was altered or mixes files of different packs")
	case err != nil:
		err = fmt.Errorf("%s: %w", name, err)
	case len(plain) > MaxSecretsSize:
		err = errBoxTooLarge(name)
	default:
		text.Truncate(len(plain))
		return text, nil
	}
	text.Close()
	return nil, err
}

type mismatchError string

func (e mismatchError) Error() string { return string(e) }
func (mismatchError) Unwrap() error   { return crypto.ErrMismatch }

func mismatch(key *crypto.Key, otherCause string) error {
	return message.WithHint(mismatchError(fmt.Sprintf("%v does not match, or %s", key, otherCause)),
		"use the key that made this pack; if it is a team's, ask them for it, or to add the line that `envofs id` prints to its members")
}

func searchFiles(files []File, path string) (int, bool) {
	return slices.BinarySearchFunc(files, path, func(f File, path string) int { return strings.Compare(f.Path, path) })
}

func (p *Pack) file(path string) (File, bool) {
	if i, ok := searchFiles(p.files, path); ok {
		return p.files[i], true
	}
	return File{}, false
}

// Skill returns a bundled skill, or nil. A nil Pack has none.
func (p *Pack) Skill(name string) *Tree {
	if p == nil {
		return nil
	}
	return p.trees[name]
}

// Skills returns the bundled skills, in the manifest's order.
func (p *Pack) Skills() (trees []*Tree) {
	for _, name := range p.Manifest.SkillNames(Bundled) {
		trees = append(trees, p.trees[name])
	}
	return trees
}

// parts returns all the pack's files: those of no skill as one Tree, then the skills.
func (p *Pack) parts() []*Tree { return append([]*Tree{newTree("", p.files)}, p.Skills()...) }

// Same reports whether two packs have the same files. A sealed skill equals
// only another sealed one.
func (p *Pack) Same(other *Pack) bool { return p.sum == other.sum }

func sumFiles(files []File) uint64 {
	var sum maphash.Hash
	sum.SetSeed(sumSeed)
	for _, f := range files {
		sum.WriteString(f.Path)
		maphash.WriteComparable(&sum, f.Executable)
		maphash.WriteComparable(&sum, f.Content.Sum())
	}
	return sum.Sum64()
}
