package fs

import (
	"io"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// Type is the filesystem type that the mount table shows.
const Type = "fuse." + subtype

const subtype = "envofs"

// Options are the settings of a mount.
type Options struct {
	// Source is what the mount table shows as the device.
	Source string
	// AllowUIDs are let in besides the user who mounts.
	AllowUIDs []uint32
}

// A Server serves one mount.
type Server struct {
	kernel    *fuse.Server
	owner     fuse.Owner
	allowUIDs []uint32
	mounted   stamp
	done      chan struct{}

	swapping sync.Mutex // held from the start of a Swap until the kernel knows

	mu         sync.Mutex // guards the inode table, and the fields of inodes
	root       *inode
	inodes     map[uint64]*inode
	lastID     uint64
	liveInodes int
	collector  *time.Timer

	opens, secretOpens, decrypted atomic.Uint64
}

// Mount serves root at mountpoint, and returns once requests are answered.
// The mount ends when it is unmounted; exiting before that leaves it dead.
func Mount(mountpoint string, root *Dir, options Options) (*Server, error) {
	s := &Server{
		owner:     fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		allowUIDs: options.AllowUIDs,
		mounted:   now(),
		done:      make(chan struct{}),
		root:      &inode{id: fuse.FUSE_ROOT_ID, number: fuse.FUSE_ROOT_ID, node: root},
		lastID:    fuse.FUSE_ROOT_ID,
	}
	s.inodes = map[uint64]*inode{s.root.id: s.root}
	var err error
	s.kernel, err = fuse.NewServer(handler{readOnly{fuse.NewDefaultRawFileSystem()}, s}, mountpoint, &fuse.MountOptions{
		Name:                     subtype,
		FsName:                   options.Source,
		AllowOther:               s.shared(),
		DirectMount:              true, // falls back to fusermount3 without the privilege
		ExplicitDataCacheControl: true,
		DisableSplice:            true, // a pipe would be one more place for plaintext
		Logger:                   log.New(io.Discard, "", 0),
	})
	if err != nil {
		return nil, err
	}
	go func() {
		s.kernel.Serve()
		close(s.done)
	}()
	return s, nil
}

// Done is closed when the kernel has let go of the mount. An open file or a
// bind mount keeps it beyond an unmount.
func (s *Server) Done() <-chan struct{} { return s.done }

// Connected reports whether the kernel still has the filesystem. Unlike Done it
// does not lag: while it holds, no other mount has this one's device number.
func (s *Server) Connected() bool {
	return s.kernel.InodeNotify(s.root.id, -1, 0) == fuse.OK // drops only the root's attributes
}

// Counters say how much a mount has been used.
type Counters struct {
	Opens          uint64 `json:"opens"`
	SecretOpens    uint64 `json:"secretOpens"`
	BytesDecrypted uint64 `json:"bytesDecrypted"`
	// Inodes is how many paths the kernel remembers, apart from Live files.
	Inodes int `json:"inodes"`
}

// Counters returns the current counts. Live files do not add to them.
func (s *Server) Counters() Counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Counters{s.opens.Load(), s.secretOpens.Load(), s.decrypted.Load(), len(s.inodes) - s.liveInodes}
}

// shared reports whether other users can reach the mount. The kernel then
// checks no permission at all, and every check is ours.
func (s *Server) shared() bool { return len(s.allowUIDs) > 0 }

func (s *Server) admits(uid uint32) bool {
	return !s.shared() || uid == s.owner.Uid || slices.Contains(s.allowUIDs, uid)
}

// mayTraverse also holds for root, as which a container runtime makes its binds.
func (s *Server) mayTraverse(uid uint32) bool { return uid == 0 || s.admits(uid) }

// A handler answers the kernel. It is a type of its own to keep the FUSE
// operations out of Server's API.
type handler struct {
	readOnly
	*Server
}
