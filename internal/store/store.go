// Package store keeps the versions of packs on disk, as PROJECT/ENV/vN.
package store

import (
	"path/filepath"

	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

// Dir returns the environment directory of ref in the local store.
func Dir(ref pack.Ref) string { return DirIn(filepath.Join(xdg.Data(), "packs"), ref) }

// DirIn returns the environment directory of ref in the store at root.
func DirIn(root string, ref pack.Ref) string {
	return filepath.Join(root, ref.Project, ref.Environment)
}
