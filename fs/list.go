package fs

import (
	"cmp"
	"sort"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

func (h handler) OpenDir(_ <-chan struct{}, request *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	switch {
	case !h.shared():
		// The kernel stops asking, and caches listings by itself. That saves two
		// requests for each directory, but would show cached names to any user.
		return fuse.ENOSYS
	case !h.admits(request.Uid):
		return fuse.EACCES
	}
	out.OpenFlags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (h handler) ReadDir(_ <-chan struct{}, request *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return h.list(request, func(_ *inode, entry fuse.DirEntry, _ Node) bool { return out.AddDirEntry(entry) })
}

func (h handler) ReadDirPlus(_ <-chan struct{}, request *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return h.list(request, func(dir *inode, entry fuse.DirEntry, node Node) bool {
		attributes := out.AddDirLookupEntry(entry)
		if _, live := node.(Live); attributes != nil && node != nil && !live {
			h.handOut(h.child(dir, entry.Name, node), attributes)
		}
		return attributes != nil
	})
}

// list calls add for the entries after the request's offset, until the reply
// is full. The node is nil for "." and "..".
func (s *Server) list(request *fuse.ReadIn, add func(dir *inode, entry fuse.DirEntry, node Node) (fits bool)) fuse.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := s.inodes[request.NodeId]
	parent := cmp.Or(dir.parent, dir)
	for _, dot := range []fuse.DirEntry{
		{Name: ".", Mode: syscall.S_IFDIR, Ino: dir.number, Off: offsetSelf},
		{Name: "..", Mode: syscall.S_IFDIR, Ino: parent.number, Off: offsetParent},
	} {
		if dot.Off > request.Offset && !add(dir, dot, nil) {
			return fuse.OK
		}
	}
	entries := dir.node.(*Dir).listing()
	first := sort.Search(len(entries), func(i int) bool { return entries[i].offset > request.Offset })
	for _, e := range entries[first:] {
		entry := fuse.DirEntry{Name: e.name, Mode: modeOf(e.node), Ino: dir.childNumber(e.name, e.node), Off: e.offset}
		if !add(dir, entry, e.node) {
			break
		}
	}
	return fuse.OK
}
