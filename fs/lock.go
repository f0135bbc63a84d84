package fs

import "github.com/hanwen/go-fuse/v2/fuse"

// A Lock is a name at which a program may make and remove an empty directory,
// as some do to lock a file before they read it. It is never listed, and the
// directory lasts only while the kernel remembers it.
type Lock struct{}

func (Lock) isNode() {}

// isLockAt reports whether a name in dir is a Lock, taken or not.
func isLockAt(dir *inode, name string) bool {
	_, isLock := dir.node.(*Dir).entries()[name].(Lock)
	return isLock
}

// lookUpMade finds a Lock only while it is taken, and a Socket once it is bound.
func (s *Server) lookUpMade(dir *inode, name string, out *fuse.EntryOut) fuse.Status {
	taken := dir.children[name]
	if taken == nil {
		return fuse.ENOENT
	}
	s.handOut(taken, out)
	return fuse.OK
}

// Mkdir takes a Lock. The kernel has already refused one that is taken.
func (h handler) Mkdir(_ <-chan struct{}, request *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	dir := h.inodes[request.NodeId]
	if !isLockAt(dir, name) || !h.admits(request.Uid) {
		return fuse.EROFS
	}
	h.handOut(h.child(dir, name, &Dir{stamp: now()}), out)
	return fuse.OK
}

// Rmdir releases a Lock.
func (h handler) Rmdir(_ <-chan struct{}, header *fuse.InHeader, name string) fuse.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	dir := h.inodes[header.NodeId]
	if !isLockAt(dir, name) || !h.admits(header.Uid) {
		return fuse.EROFS
	}
	delete(dir.children, name)
	return fuse.OK
}

// touchLock sets the time of a taken Lock, by which others tell that its holder still runs.
func (s *Server) touchLock(taken *inode, request *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	when, given := request.GetMTime()
	if !given || !s.admits(request.Uid) {
		return fuse.EROFS
	}
	taken.node = &Dir{stamp: stamp{when.UnixNano()}}
	s.describe(taken, &out.Attr)
	return fuse.OK
}
