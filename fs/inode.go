package fs

import (
	"hash/maphash"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/envofs/envofs/crypto"
)

// forever is how long the kernel may cache what Swap would tell it about.
const forever = 365 * 24 * time.Hour

var noContent Content = &crypto.Sealed{}

// An inode is a node at a path that the kernel knows.
type inode struct {
	id       uint64 // the kernel's handle, never reused
	number   uint64 // st_ino
	node     Node
	parent   *inode
	name     string
	children map[string]*inode // those that stand for the current tree
	lookups  uint64            // the kernel's references

	live   bool        // node is one rendering of a Live file
	primed atomic.Bool // the content was pushed to the page cache

	readers  int  // how many have it open
	replaced bool // a Swap has put other content at its path, or none

	// All readers of a Secret share its plaintext, which keeps many of them
	// within the limit on locked memory.
	plaintext *crypto.Secret
}

// childNumber derives st_ino from the path and the content, so that it stays
// when the kernel forgets an inode, and changes when a file does. A Live file
// keeps one number: cp gives up on a file whose number changes under it.
func (in *inode) childNumber(name string, node Node) uint64 {
	type identity struct {
		parent, content uint64
		name            string
	}
	return maphash.Comparable(hashSeed, identity{in.number, contentOf(node).Sum(), name})>>1 | 2
}

func contentOf(node Node) Content {
	switch node := node.(type) {
	case *File:
		if node.Content != nil {
			return node.Content
		}
	case *Secret:
		return &node.Content
	}
	return noContent
}

func modeOf(node Node) uint32 {
	switch node := node.(type) {
	case *Dir:
		return syscall.S_IFDIR | 0o755
	case *Secret:
		return syscall.S_IFREG | node.Perm
	case Trigger:
		return syscall.S_IFREG | 0o600
	case Socket:
		return syscall.S_IFSOCK | 0o666
	case *File:
		if node.Executable {
			return syscall.S_IFREG | 0o755
		}
	}
	return syscall.S_IFREG | 0o644
}

// get returns the inode that a request is about, and its node at this moment.
func (s *Server) get(id uint64) (*inode, Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.inodes[id]
	return in, in.node
}

// child returns the inode for a name in dir, making it if need be.
func (s *Server) child(dir *inode, name string, node Node) *inode {
	if in := dir.children[name]; in != nil {
		return in
	}
	s.lastID++
	in := &inode{id: s.lastID, number: dir.childNumber(name, node), node: node, parent: dir, name: name}
	if dir.children == nil {
		dir.children = map[string]*inode{}
	}
	dir.children[name], s.inodes[in.id] = in, in
	return in
}

// liveChild is child for one rendering of a Live file.
func (s *Server) liveChild(dir *inode, name string, render Live, content crypto.Sealed) *inode {
	if in := dir.children[name]; in != nil && contentOf(in.node).Sum() == content.Sum() {
		return in
	}
	delete(dir.children, name)
	in := s.child(dir, name, render)
	in.node, in.live = &File{Content: content, Unencrypted: true, stamp: now()}, true
	s.liveInodes++
	return in
}

// handOut fills a reply that gives the kernel one more reference to in.
func (s *Server) handOut(in *inode, out *fuse.EntryOut) {
	in.lookups++
	out.NodeId = in.id
	out.SetAttrTimeout(forever)
	// A cached name would tell any user a value's length.
	if _, secret := in.node.(*Secret); !in.live && (!secret || !s.shared()) {
		out.SetEntryTimeout(forever)
	}
	s.describe(in, &out.Attr)
}

func (s *Server) describe(in *inode, attr *fuse.Attr) {
	changed := s.mounted.changed
	if node, ok := in.node.(stamped); ok {
		changed = max(changed, node.stampOf().changed)
	}
	size := uint64(contentOf(in.node).Len())
	// One link, for directories too: that tells find not to count on the number.
	*attr = fuse.Attr{Ino: in.number, Mode: modeOf(in.node), Size: size, Blocks: (size + 511) / 512, Nlink: 1, Owner: s.owner}
	when := time.Unix(0, changed)
	attr.SetTimes(&when, &when, &when)
}

func (h handler) Lookup(_ <-chan struct{}, header *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if !h.mayTraverse(header.Uid) {
		return fuse.EACCES
	}
	var rendered crypto.Sealed
	dir, node := h.get(header.NodeId)
	switch child := node.(*Dir).entries()[name].(type) {
	case Live:
		rendered = crypto.Seal(child())
	case Socket:
		child.Sought()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// The tree may have been swapped meanwhile, so the name is looked up again.
	switch node := dir.node.(*Dir).entries()[name].(type) {
	case nil:
		out.SetEntryTimeout(forever) // with no node id, this caches the absence
	case Lock, Socket:
		return h.lookUpMade(dir, name, out)
	case Live:
		h.handOut(h.liveChild(dir, name, node, rendered), out)
	default:
		h.handOut(h.child(dir, name, node), out)
	}
	return fuse.OK
}

func (h handler) Forget(id, lookups uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	in := h.inodes[id]
	if in == nil || in == h.root {
		return
	}
	in.lookups -= lookups
	// A directory can be forgotten before its children. It stays until they go
	// too, so that Swap still finds them.
	for ; in != h.root && in.lookups == 0 && len(in.children) == 0 && h.inodes[in.id] != nil; in = in.parent {
		delete(h.inodes, in.id)
		if in.live {
			h.liveInodes--
		} else if in.replaced {
			h.collectSoon()
		}
		if in.parent.children[in.name] == in {
			delete(in.parent.children, in.name)
		}
	}
}

func (h handler) GetAttr(_ <-chan struct{}, request *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.describe(h.inodes[request.NodeId], &out.Attr)
	out.SetTimeout(forever)
	return fuse.OK
}

func (h handler) Access(_ <-chan struct{}, request *fuse.AccessIn) fuse.Status {
	_, node := h.get(request.NodeId)
	_, isTrigger := node.(Trigger)
	_, isDir := node.(*Dir)
	traversal := isDir && request.Mask&^fuse.X_OK == 0 && h.mayTraverse(request.Uid)
	switch {
	case request.Mask&fuse.W_OK != 0 && !isTrigger:
		return fuse.EROFS
	case !h.admits(request.Uid) && !traversal, request.Mask&fuse.X_OK != 0 && modeOf(node)&0o100 == 0:
		return fuse.EACCES
	}
	return fuse.OK
}

func (handler) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: 4096, Frsize: 4096, NameLen: 255}
	return fuse.OK
}
