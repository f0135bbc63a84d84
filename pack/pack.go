// Package pack reads and writes ENVO-PACK v1, as a directory and as a bundle.
//
// Both forms come down to a list of [File]s, from which a [Pack] is opened.
// Opening checks every tag, name and limit, and leaves all content sealed in
// memory: a Pack depends on no file and holds no plaintext but names.
package pack

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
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
	Env      Env
	// Credentials are the entries of auth.enc, of both kinds.
	Credentials []Credential

	files []File // sorted by path
	sum   uint64
}

var sumSeed = maphash.MakeSeed()

// open makes a Pack of files, whose paths have been checked one by one.
func open(files []File, key *crypto.Key) (*Pack, error) {
	if err := sortFiles(files); err != nil {
		return nil, err
	}
	p := &Pack{files: files, sum: sumFiles(files)}
	manifest, ok := p.file(ManifestFile)
	if !ok {
		return nil, errors.New("it has no " + ManifestFile)
	}
	var err error
	if p.Manifest, err = readManifest(manifest.Content.Reader(), int64(manifest.Content.Len())); err != nil {
		return nil, err
	}
	for _, name := range p.Manifest.SkillNames(Bundled) {
		if len(p.Skill(name)) == 0 {
			return nil, fmt.Errorf("the bundled skill %q is missing", name)
		}
	}
	crypto.Discreetly(func() { err = p.openBoxes(key) })
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pack) openBoxes(key *crypto.Key) error {
	text, err := p.openBox(secretsFile, key, p.Manifest.context("pack"))
	if err != nil {
		return err
	}
	defer text.Close()
	if _, present := p.file(authFile); present || len(p.Manifest.Auth) > 0 {
		payload, err := p.openBox(authFile, key, p.Manifest.context("auth"))
		if errors.Is(err, crypto.ErrMismatch) {
			return errors.New(authFile + " was altered, or belongs to another environment or version")
		} else if err != nil {
			return err
		}
		defer payload.Close()
		if p.Credentials, err = parseAuth(payload.Bytes()); err != nil {
			return fmt.Errorf("%s: %w", authFile, err)
		}
	}
	p.Env = newEnv(text, p.Credentials, p.Manifest.PlainKeys)
	return nil
}

func (p *Pack) openBox(name string, key *crypto.Key, context string) (*crypto.Secret, error) {
	file, ok := p.file(name)
	if !ok {
		return nil, errors.New(name + " is missing")
	}
	if file.Content.Len() > maxBoxSize {
		return nil, errBoxTooLarge(name)
	}
	text := file.Content.Open()
	box, err := crypto.ParseBox(text.Bytes())
	if err != nil {
		text.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	plain, err := box.Open(key, context)
	switch {
	case err != nil:
		err = mismatch(key, "the pack was altered or mixes files of different packs")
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
	return hint.With(mismatchError(fmt.Sprintf("%v does not match, or %s", key, otherCause)),
		"use the key that made this pack; `envofs inspect` lists what a pack directory holds without one")
}

func (p *Pack) search(path string) (int, bool) {
	return slices.BinarySearchFunc(p.files, path, func(f File, path string) int { return strings.Compare(f.Path, path) })
}

func (p *Pack) file(path string) (File, bool) {
	if i, ok := p.search(path); ok {
		return p.files[i], true
	}
	return File{}, false
}

// Skill returns the files of a bundled skill, sorted by their paths in the pack.
func (p *Pack) Skill(name string) []File {
	first, _ := p.search(SkillsDir + "/" + name + "/")
	end, _ := p.search(SkillsDir + "/" + name + string('/'+1))
	return p.files[first:end:end]
}

// SkillFiles returns the files of every bundled skill, in a slice of their own.
func (p *Pack) SkillFiles() (files []File) {
	for _, name := range p.Manifest.SkillNames(Bundled) {
		files = append(files, p.Skill(name)...)
	}
	return files
}

// Same reports whether two packs have the same files, in whatever form they came.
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
