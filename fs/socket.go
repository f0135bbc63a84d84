package fs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// A Socket is a name at which one Unix socket may be bound, and is absent till then. The
// kernel joins a client to it by its inode, so it can be reached through any bind
// mount, from any network namespace. It is never listed, and cannot be removed.
type Socket struct {
	// Sought is called at each lookup of the name, and must not wait.
	Sought func()
	// MayBind is asked about whoever tries.
	MayBind func(Caller) bool
}

func (Socket) isNode() {}

// Mknod makes a Socket. The kernel has already refused one that is there.
func (h handler) Mknod(_ <-chan struct{}, request *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	dir, node := h.get(request.NodeId)
	socket, isSocket := node.(*Dir).entries()[name].(Socket)
	if !isSocket || request.Mode&syscall.S_IFMT != syscall.S_IFSOCK || !socket.MayBind(Caller{int(request.Pid), request.Uid}) {
		return fuse.EROFS
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handOut(h.child(dir, name, socket), out)
	return fuse.OK
}
