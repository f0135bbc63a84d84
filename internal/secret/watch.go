package secret

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/mount"
)

// A Watch follows the listing that some items were read from. A command can come by
// a value that is newer than its start, as when it prints a login that was renewed.
type Watch struct {
	first   []Item
	origin  Item
	edition string
	newer   *Set
}

// NewWatch returns a Watch, which must be closed. It finds nothing unless items
// have a FromView or a FromLocker.
func NewWatch(items []Item) *Watch {
	w := &Watch{first: items, edition: EditionOf(items), newer: new(Set)}
	if at := slices.IndexFunc(items, Item.isOrigin); at >= 0 {
		w.origin = items[at]
	}
	return w
}

func (item Item) isOrigin() bool { return item.Kind == FromView || item.Kind == FromLocker }

// CanChange reports whether a Watch of items could find anything.
func CanChange(items []Item) bool { return slices.ContainsFunc(items, Item.isOrigin) }

// EditionOf returns the name of the Edition among items, or "none".
func EditionOf(items []Item) string {
	if at := slices.IndexFunc(items, func(item Item) bool { return item.Kind == Edition }); at >= 0 {
		return items[at].Name
	}
	return "none"
}

// Update reports whether it has found other values. While there are none, it costs
// one look at a name, which the kernel answers by itself.
func (w *Watch) Update() bool {
	if !w.origin.isOrigin() {
		return false
	}
	if _, err := os.Lstat(filepath.Join(string(w.origin.Value), agent.EditionFile(w.edition))); err == nil {
		return false
	}
	listing, err := w.read()
	if err != nil { // what is gone gives no one a value
		return false
	}
	next, err := Read(listing)
	if err != nil {
		return false
	}
	if EditionOf(next.Items) == w.edition {
		next.Close()
		return false
	}
	w.newer.Close()
	w.newer, w.edition = next, EditionOf(next.Items)
	return true
}

func (w *Watch) read() (*crypto.Secret, error) {
	if w.origin.Kind == FromView {
		return mount.ReadEnviron(string(w.origin.Value))
	}
	var key []byte
	for _, item := range w.first {
		if item.Kind == Token && item.Name == agent.LockerKeyVariable {
			key = item.Value
		}
	}
	return agent.OpenLocker(string(w.origin.Value), key)
}

// Items returns the first items, and what the latest listing adds to them. They last until the next Update.
func (w *Watch) Items() []Item {
	byName := variablesOf(w.first)
	added := slices.DeleteFunc(slices.Clone(w.newer.Items), func(item Item) bool {
		had := byName[item.Name]
		return had.Kind == item.Kind && bytes.Equal(had.Value, item.Value)
	})
	return slices.Concat(w.first, added)
}

// Close wipes the values that w has read.
func (w *Watch) Close() { w.newer.Close() }
