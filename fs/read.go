package fs

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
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
		h.addReader(in)
		h.prime(in, node)
	case *Secret:
		if errno := node.Admit(Caller{int(request.Pid), request.Uid}); errno != 0 {
			return fuse.Status(errno)
		}
		h.secretOpens.Add(1)
		h.addReader(in)
	}
	return fuse.OK
}

// prime pushes a small file to the page cache. If that fails the kernel sends a
// READ, which reports any error.
func (s *Server) prime(in *inode, file *File) {
	size := contentOf(file).Len()
	if size == 0 || size > primeLimit || in.primed.Swap(true) {
		return
	}
	buffer := primeBuffers.Get().(*[primeLimit]byte)
	defer primeBuffers.Put(buffer)
	if data, status := s.readFile(file, buffer[:size], 0); status.Ok() {
		s.kernel.InodeNotifyStoreCache(in.id, 0, data)
	}
}

func (s *Server) readFile(file *File, buffer []byte, offset int64) ([]byte, fuse.Status) {
	n, err := contentOf(file).ReadAt(buffer, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fuse.EIO
	}
	if !file.Unencrypted {
		s.decrypted.Add(uint64(n))
	}
	return buffer[:n], fuse.OK
}

func (s *Server) addReader(in *inode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.readers++
	if secret, ok := in.node.(*Secret); ok && in.readers == 1 {
		in.plaintext = secret.Content.Open()
	}
	if in.replaced {
		in.keepOwnContent()
	}
}

func (h handler) Read(_ <-chan struct{}, request *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	in, node := h.get(request.NodeId)
	switch node := node.(type) {
	case *File:
		data, status := h.readFile(node, buffer, int64(request.Offset))
		if !status.Ok() {
			return nil, status // beside a result, go-fuse would report an empty file
		}
		return fuse.ReadResultData(data), fuse.OK
	case *Secret:
		// The reply is written straight from locked memory. The caller has the
		// file open, so no release can wipe it meanwhile.
		plain := in.plaintext.Bytes()
		plain = plain[min(request.Offset, uint64(len(plain))):]
		return fuse.ReadResultData(plain[:min(len(buffer), len(plain))]), fuse.OK
	}
	return fuse.ReadResultData(nil), fuse.OK
}

func (h handler) Release(_ <-chan struct{}, request *fuse.ReleaseIn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if in := h.inodes[request.NodeId]; in != nil && in.readers > 0 {
		in.readers--
		if in.readers == 0 && in.plaintext != nil {
			in.plaintext.Close()
		}
	}
}

// Flush has nothing to do, and ENOSYS stops the kernel from sending it.
func (handler) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }
