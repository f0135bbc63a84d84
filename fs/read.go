package fs

import (
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/envofs/envofs/crypto"
)

// primeLimit is the largest file that is pushed to the page cache at its first
// open, which saves the requests to read it. It is one readahead window.
const primeLimit = 128 << 10

var primeBuffers = sync.Pool{New: func() any { return new([primeLimit]byte) }}

func (h handler) Open(_ <-chan struct{}, request *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !h.admits(request.Uid) {
		return fuse.EACCES
	}
	in, node := h.get(request.NodeId)
	_, isTrigger := node.(Trigger)
	if request.Flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY && !isTrigger {
		return fuse.EROFS
	}
	out.OpenFlags = fuse.FOPEN_DIRECT_IO
	switch node := node.(type) {
	case *File:
		out.OpenFlags = fuse.FOPEN_KEEP_CACHE
		if !in.live {
			h.opens.Add(1)
		}
		h.prime(in, node.Content)
	case *Secret:
		if errno := node.Admit(Caller{int(request.Pid), request.Uid}); errno != 0 {
			return fuse.Status(errno)
		}
		h.secretOpens.Add(1)
		h.addReader(in, node.Content)
	}
	return fuse.OK
}

func (s *Server) prime(in *inode, content crypto.Sealed) {
	if content.Len() == 0 || content.Len() > primeLimit || in.primed.Swap(true) {
		return
	}
	buffer := primeBuffers.Get().(*[primeLimit]byte)
	defer primeBuffers.Put(buffer)
	// If the kernel declines, it sends a READ instead.
	s.kernel.InodeNotifyStoreCache(in.id, 0, s.decrypt(in, content, buffer[:content.Len()], 0))
}

func (s *Server) decrypt(in *inode, content crypto.Sealed, buffer []byte, offset int64) []byte {
	n, _ := content.ReadAt(buffer, offset) // a short read is the end of the file
	if !in.live {
		s.decrypted.Add(uint64(n))
	}
	return buffer[:n]
}

func (s *Server) addReader(in *inode, content crypto.Sealed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.readers++; in.readers == 1 {
		in.plaintext = content.Open()
	}
}

func (h handler) Read(_ <-chan struct{}, request *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	in, node := h.get(request.NodeId)
	if _, ok := node.(*Secret); ok {
		// The reply is written straight from locked memory. The caller has the
		// file open, so no release can wipe it meanwhile.
		plain := in.plaintext.Bytes()
		plain = plain[min(request.Offset, uint64(len(plain))):]
		return fuse.ReadResultData(plain[:min(len(buffer), len(plain))]), fuse.OK
	}
	return fuse.ReadResultData(h.decrypt(in, contentOf(node), buffer, int64(request.Offset))), fuse.OK
}

func (h handler) Release(_ <-chan struct{}, request *fuse.ReleaseIn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if in := h.inodes[request.NodeId]; in != nil && in.readers > 0 {
		if in.readers--; in.readers == 0 {
			in.plaintext.Close()
		}
	}
}

// Flush has nothing to do, and ENOSYS stops the kernel from sending it.
func (handler) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }
