package fs

import "reflect"

// Swap serves root in place of the current tree, and returns once the kernel
// has dropped what changed. What did not change keeps its inode, its time and
// its cached pages. Open files keep the content that they were opened with.
func (s *Server) Swap(root *Dir) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	_, old := s.get(s.root.id)
	restamp(old, root, now())

	var stale staleness
	s.mu.Lock()
	stale.rebind(s.root, root)
	s.mu.Unlock()

	// These fail only if the kernel has nothing to drop. Names go first: that
	// waits out any listing in progress, which could refill the directory's cache.
	for _, entry := range stale.names {
		s.kernel.EntryNotify(entry.dir, entry.name)
	}
	for _, dir := range stale.listings {
		s.kernel.InodeNotify(dir, 0, 0)
	}
}

// same reports whether the kernel's idea of a holds for b too. For directories
// that says nothing of their entries.
func same(a, b Node) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && modeOf(a) == modeOf(b) && contentOf(a).Sum() == contentOf(b).Sum()
}

// restamp gives each node below next the time of its counterpart below old,
// or changed if it has none or differs.
func restamp(old, next Node, changed stamp) {
	node, ok := next.(stamped)
	if !ok || old == next {
		return
	}
	kept := same(old, next)
	if dir, ok := old.(*Dir); ok && dir.unfilled.Load() { // no one has seen what is in it
		*node.stampOf() = changed
		return
	}
	if dir, ok := next.(*Dir); ok {
		var before map[string]Node
		if kept {
			before = old.(*Dir).entries()
		}
		kept = kept && len(before) == len(dir.entries())
		for name, child := range dir.entries() {
			kept = kept && same(before[name], child)
			restamp(before[name], child, changed)
		}
	}
	if kept {
		changed = *old.(stamped).stampOf()
	}
	*node.stampOf() = changed
}

// staleness collects what the kernel has cached and must drop.
type staleness struct {
	names    []staleName
	listings []uint64
}

type staleName struct {
	dir  uint64
	name string
}

// rebind moves a directory's inode, and those below it, over to next.
func (stale *staleness) rebind(dir *inode, next *Dir) {
	old := dir.node.(*Dir)
	if old == next {
		return
	}
	dir.node = next
	if old.stamp != next.stamp && !old.unfilled.Load() {
		stale.listings = append(stale.listings, dir.id)
		for name := range next.entries() {
			if old.entries()[name] == nil { // the kernel may have cached its absence
				stale.names = append(stale.names, staleName{dir.id, name})
			}
		}
	}
	for name, child := range dir.children {
		node := next.entries()[name]
		_, isDir := child.node.(*Dir)
		switch {
		case !same(old.entries()[name], node):
			delete(dir.children, name)
			stale.names = append(stale.names, staleName{dir.id, name})
			child.replaced = true
			if child.readers > 0 {
				child.keepOwnContent()
			}
			if isDir { // someone may be standing in it
				stale.rebind(child, &Dir{stamp: now()})
			}
		case isLockAt(dir, name): // it stays taken
		case isDir:
			stale.rebind(child, node.(*Dir))
		case !child.live:
			child.node = node // lets go of the old pack's memory
		}
	}
}
