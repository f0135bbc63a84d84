package pack

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/envofs/envofs/crypto"
)

// A Tree is the files of one bundled skill. They are in memory, or in a sealed
// file that is read when they are first needed. Versions that have the same
// skill can share its Tree.
type Tree struct {
	Name string
	// Files and Bytes leave out empty directories.
	Files, Bytes int

	sum    uint64 // as Pack.sum
	damage atomic.Pointer[error]

	mu     sync.Mutex
	files  []File       // sorted by path; nil until they are read
	index  []indexEntry // describes files; nil until it is computed or read
	digest Digest       // zero until it is computed
	sealed *sealedFile
}

// An indexEntry describes a file of a Tree without its content.
type indexEntry struct {
	Header
	digest Digest
}

func skillPrefix(name string) string { return SkillsDir + "/" + name + "/" }

func (t *Tree) prefix() string { return skillPrefix(t.Name) }

// newTree takes the files of one skill, sorted by path.
func newTree(name string, files []File) *Tree {
	t := &Tree{Name: name, files: files, sum: sumFiles(files)}
	for _, f := range files {
		if !f.IsDir() {
			t.Files++
			t.Bytes += f.Content.Len()
		}
	}
	return t
}

// Digest identifies the paths, execute bits and content of the files. It leaves
// out empty directories, so that a trip through a bundle does not change it.
func (t *Tree) Digest() Digest {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.digest == (Digest{}) {
		files := slices.DeleteFunc(slices.Clone(t.computeIndex()), indexEntry.IsDir)
		t.digest = sha256.Sum256(formatIndex(files, t.prefix()))
	}
	return t.digest
}

// computeIndex is for a tree whose files are in memory. The caller holds t.mu.
func (t *Tree) computeIndex() []indexEntry {
	if t.index == nil {
		t.index = make([]indexEntry, len(t.files))
		_ = crypto.InParallel(len(t.files), func(i int) error { // no job fails
			f := t.files[i]
			t.index[i] = indexEntry{f.header(), digestOf(f.Content)}
			return nil
		})
	}
	return t.index
}

// list describes the files, without reading their content from a sealed file.
func (t *Tree) list() ([]indexEntry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sealed == nil {
		return t.computeIndex(), nil
	}
	if t.index == nil {
		index, err := t.sealed.readIndex(t.prefix())
		if err != nil {
			return nil, t.damaged(err)
		}
		t.index = index
	}
	return t.index, nil
}

// inMemory returns the files if they have been read, and otherwise nil.
func (t *Tree) inMemory() []File {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.files
}

// Load returns the files, sorted by path, and keeps them in memory.
func (t *Tree) Load() ([]File, error) {
	if files := t.inMemory(); files != nil {
		return files, nil
	}
	index, err := t.list()
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.files == nil {
		t.files, err = t.sealed.readFiles(index)
		if err != nil {
			return nil, t.damaged(err)
		}
		t.damage.Store(nil)
	}
	return t.files, nil
}

// EachFile calls visit for each file and empty directory in turn, with a stream
// of its content. It keeps nothing in memory.
func (t *Tree) EachFile(visit func(f Header, content io.Reader) error) error {
	if files := t.inMemory(); files != nil {
		for _, f := range files {
			if err := visit(f.header(), f.Content.Reader()); err != nil {
				return err
			}
		}
		return nil
	}
	index, err := t.list()
	if err != nil {
		return err
	}
	stream := &contentStream{tree: t, scratch: make([]byte, min(t.Bytes, pieceSize)+crypto.VaultOverhead)}
	defer clear(stream.scratch)
	for _, e := range index {
		rest := &io.LimitedReader{R: stream, N: int64(e.Size)}
		if err := visit(e.Header, rest); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, rest); err != nil {
			return err
		}
	}
	t.sealed.intact.Store(true)
	return nil
}

// Verify reads and authenticates all of a sealed skill, and keeps nothing.
func (t *Tree) Verify() error { return t.EachFile(func(Header, io.Reader) error { return nil }) }

// Content is the bytes of a file, which may not have been read from disk yet.
type Content interface {
	Len() int
	// Sum differs between any two contents that differ.
	Sum() uint64
	io.ReaderAt
}

// Walk calls visit for each file and empty directory. The first read of any
// content loads the whole skill, and fails if that is damaged.
func (t *Tree) Walk(visit func(f Header, content Content)) error {
	if t.sealed == nil {
		for _, f := range t.files {
			visit(f.header(), f.Content)
		}
		return nil
	}
	index, err := t.list()
	contents := make([]deferredContent, len(index))
	for i, e := range index {
		contents[i] = deferredContent{t, &index[i], i}
		visit(e.Header, &contents[i])
	}
	return err
}

type deferredContent struct {
	tree     *Tree
	entry    *indexEntry
	position int
}

func (c *deferredContent) Len() int    { return c.entry.Size }
func (c *deferredContent) Sum() uint64 { return binary.BigEndian.Uint64(c.entry.digest[:]) }

func (c *deferredContent) ReadAt(p []byte, offset int64) (int, error) {
	files, err := c.tree.Load()
	if err != nil {
		return 0, err
	}
	return files[c.position].Content.ReadAt(p, offset)
}

// Damage returns why the skill could not be read, if that has been tried and has
// failed. It never waits.
func (t *Tree) Damage() error {
	if err := t.damage.Load(); err != nil {
		return *err
	}
	return nil
}
