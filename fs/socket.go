package fs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// A Socket is a name at which the user who mounted may bind one Unix socket. The
// kernel joins a client to it by its inode, so it can be reached through any bind
// mount, from any network namespace. It is never listed, and cannot be removed.
type Socket struct{}

func (Socket) isNode() {}

// Mknod makes a Socket. The kernel has already refused one that is there.
func (h handler) Mknod(_ <-chan struct{}, request *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	dir := h.inodes[request.NodeId]
	socket, isSocket := dir.node.(*Dir).children[name].(Socket)
	if !isSocket || request.Mode&syscall.S_IFMT != syscall.S_IFSOCK || request.Uid != h.owner.Uid {
		return fuse.EROFS
	}
	h.handOut(h.child(dir, name, socket), out)
	return fuse.OK
}
