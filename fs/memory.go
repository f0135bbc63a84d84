package fs

import (
	"runtime/debug"
	"time"

	"github.com/envofs/envofs/crypto"
)

// collectDelay lets one collection serve many inodes that go together.
const collectDelay = 200 * time.Millisecond

// keepOwnContent is for a file that is open and no longer in the tree. Its
// content may lie in one buffer with a whole pack, which it would keep alive.
func (in *inode) keepOwnContent() {
	file, ok := in.node.(*File)
	if !ok {
		return
	}
	if content, ok := file.Content.(crypto.Sealed); ok {
		own := *file
		own.Content = content.Detach()
		in.node = &own
	}
}

// collectSoon gives back the content of replaced files. Most of it lives outside
// the heap, so the collector would see no reason to run. The caller holds s.mu.
func (s *Server) collectSoon() {
	if s.collector == nil {
		s.collector = time.AfterFunc(collectDelay, debug.FreeOSMemory)
		return
	}
	s.collector.Reset(collectDelay)
}
