package fs

import "github.com/hanwen/go-fuse/v2/fuse"

// Write does a Trigger's work. An error from here reaches a shell's echo,
// where one from FLUSH would not.
func (h handler) Write(_ <-chan struct{}, request *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	_, node := h.get(request.NodeId)
	trigger, ok := node.(Trigger)
	if !ok {
		return 0, fuse.EROFS
	}
	if trigger() != nil {
		return 0, fuse.EIO
	}
	return uint32(len(data)), fuse.OK
}

// SetAttr accepts only the truncation with which ">" opens a Trigger, and a Lock's time.
func (h handler) SetAttr(_ <-chan struct{}, request *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	in := h.inodes[request.NodeId]
	if in.parent != nil && isLockAt(in.parent, in.name) {
		return h.touchLock(in, request, out)
	}
	_, isTrigger := in.node.(Trigger)
	if size, resized := request.GetSize(); !isTrigger || !resized || size != 0 {
		return fuse.EROFS
	}
	h.describe(in, &out.Attr)
	return fuse.OK
}

// readOnly refuses every other change. Mounting with "ro" would do that too,
// but would also block the Trigger.
type readOnly struct{ fuse.RawFileSystem }

type cancel = <-chan struct{}

func (readOnly) Unlink(cancel, *fuse.InHeader, string) fuse.Status { return fuse.EROFS }

func (readOnly) Link(cancel, *fuse.LinkIn, string, *fuse.EntryOut) fuse.Status { return fuse.EROFS }

func (readOnly) Rename(cancel, *fuse.RenameIn, string, string) fuse.Status { return fuse.EROFS }

func (readOnly) Tmpfile(cancel, *fuse.CreateIn, *fuse.CreateOut) fuse.Status { return fuse.EROFS }

func (readOnly) SetXAttr(cancel, *fuse.SetXAttrIn, string, []byte) fuse.Status { return fuse.EROFS }

func (readOnly) RemoveXAttr(cancel, *fuse.InHeader, string) fuse.Status { return fuse.EROFS }

func (readOnly) Fallocate(cancel, *fuse.FallocateIn) fuse.Status { return fuse.EROFS }

func (readOnly) Create(cancel, *fuse.CreateIn, string, *fuse.CreateOut) fuse.Status {
	return fuse.EROFS
}

func (readOnly) Symlink(cancel, *fuse.InHeader, string, string, *fuse.EntryOut) fuse.Status {
	return fuse.EROFS
}
