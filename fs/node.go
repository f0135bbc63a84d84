package fs

import (
	"cmp"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/envofs/envofs/crypto"
)

// A Node is a *Dir, *File, *Secret, Live, Trigger, Lock or Socket. It must not be changed
// once its tree is being served.
type Node interface{ isNode() }

// A Caller is the thread that made a request.
type Caller struct {
	// Thread is 0 for a caller outside the server's pid namespace.
	Thread int
	UID    uint32
}

// Content is the bytes of a file, such as a [crypto.Sealed]. They never change.
type Content interface {
	Len() int
	// Sum differs between any two contents that differ.
	Sum() uint64
	// An error other than io.EOF reaches the file's reader as EIO.
	io.ReaderAt
}

// A File is content that the kernel may cache.
type File struct {
	Content    Content
	Executable bool
	// Unencrypted keeps reads of the file out of Counters.BytesDecrypted.
	Unencrypted bool
	stamp
}

// A Secret is content that bypasses the page cache, and is in plaintext only
// while it is open.
type Secret struct {
	Content crypto.Sealed
	Perm    uint32
	// Admit is asked at each open. It returns 0, or the error for the caller.
	// After ESTALE the kernel looks the path up again, once.
	Admit func(Caller) syscall.Errno
	stamp
}

// Live is a file that is rendered afresh each time its name is looked up.
type Live func() []byte

// A Trigger is an empty file that runs when it is written to. Its error fails
// the write.
type Trigger func() error

// A Dir is a directory. The zero value is empty.
type Dir struct {
	// Unlisted leaves the directory out of its parent's listing.
	// It can still be reached by name.
	Unlisted bool
	stamp

	children map[string]Node
	fill     func() // is set by LazyDir
	unfilled atomic.Bool
	unlisted []string
	sortOnce sync.Once
	sorted   []dirEntry
}

func (*File) isNode()   {}
func (*Secret) isNode() {}
func (Live) isNode()    {}
func (Trigger) isNode() {}
func (*Dir) isNode()    {}

// LazyDir returns a directory to which fill adds the entries, when someone first
// looks into it. fill may be called with the server's lock held, so it must only compute.
func LazyDir(fill func(*Dir)) *Dir {
	d := new(Dir)
	d.unfilled.Store(true)
	d.fill = sync.OnceFunc(func() {
		d.unfilled.Store(false)
		fill(d)
	})
	return d
}

// entries is how the children of a finished tree are read.
func (d *Dir) entries() map[string]Node {
	if d.fill != nil {
		d.fill()
	}
	return d.children
}

// Add puts node at a slash-separated path below d, replacing what was there.
func (d *Dir) Add(path string, node Node) {
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		d, path = d.Subdir(path[:i]), path[i+1:]
	}
	if d.children == nil {
		d.children = map[string]Node{}
	}
	d.children[path] = node
}

// Unlist leaves the children with these names out of d's listing. They can
// still be reached by name.
func (d *Dir) Unlist(names ...string) { d.unlisted = append(d.unlisted, names...) }

// Subdir returns the directory at a path below d, making it if need be.
func (d *Dir) Subdir(path string) *Dir {
	for name := range strings.SplitSeq(path, "/") {
		next, ok := d.children[name].(*Dir)
		if !ok {
			next = new(Dir)
			d.Add(name, next)
		}
		d = next
	}
	return d
}

// Get returns the node at a path below d, or nil.
func (d *Dir) Get(path string) Node {
	name, rest, nested := strings.Cut(path, "/")
	if !nested {
		return d.entries()[name]
	}
	if next, ok := d.entries()[name].(*Dir); ok {
		return next.Get(rest)
	}
	return nil
}

type dirEntry struct {
	name string
	node Node
	// offset resumes a listing after this entry. It depends on the name alone,
	// so a listing that a Swap interrupts neither skips nor repeats a name.
	offset uint64
}

// The offsets of "." and "..", which come first.
const (
	offsetSelf = iota + 1
	offsetParent
)

var hashSeed = maphash.MakeSeed()

// listing returns the listed entries in order of offset.
func (d *Dir) listing() []dirEntry {
	d.sortOnce.Do(func() {
		d.sorted = make([]dirEntry, 0, len(d.entries()))
		for name, node := range d.entries() {
			dir, isDir := node.(*Dir)
			_, isLock := node.(Lock)
			_, isSocket := node.(Socket)
			hidden := isLock || isSocket || isDir && dir.Unlisted || slices.Contains(d.unlisted, name)
			if !hidden {
				d.sorted = append(d.sorted, dirEntry{name, node, maphash.String(hashSeed, name)>>2 + offsetParent + 1})
			}
		}
		slices.SortFunc(d.sorted, func(a, b dirEntry) int { return cmp.Compare(a.offset, b.offset) })
	})
	return d.sorted
}

// A stamp is when a node last changed, in Unix nanoseconds. Zero means that it
// has not since the mount.
type stamp struct{ changed int64 }

func (s *stamp) stampOf() *stamp { return s }

type stamped interface{ stampOf() *stamp }

func now() stamp { return stamp{time.Now().UnixNano()} }
