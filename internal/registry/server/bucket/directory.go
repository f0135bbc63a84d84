package bucket

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/envofs/envofs/internal/disk"
)

// A directory is a store on a filesystem. It does its own writing, because
// fileblob never syncs, and its IfNotExist is a stat and then a rename, which
// two processes can both pass.
type directory string

const (
	uploadsDir   = "uploads"
	uploadPrefix = "envofs-"
	// abandonedAfter is longer than any upload may take.
	abandonedAfter = 24 * time.Hour
)

func (d directory) path(key string) string { return filepath.Join(string(d), key) }

func (d directory) open(create bool) (*blob.Bucket, error) {
	if create {
		if err := os.MkdirAll(d.path(uploadsDir), 0o700); err != nil {
			return nil, err
		}
		disk.RemoveAbandoned(d.path(uploadsDir), uploadPrefix, abandonedAfter)
	}
	return fileblob.OpenBucket(string(d), &fileblob.Options{Metadata: fileblob.MetadataDontWrite})
}

func (d directory) create(key string, content io.Reader) error {
	upload, err := os.CreateTemp(d.path(uploadsDir), uploadPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(upload.Name())
	defer upload.Close() // Sync reports a write that failed
	if _, err := io.Copy(upload, content); err != nil {
		return err
	}
	if err := upload.Sync(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(d.path(key)), 0o700); err != nil {
		return err
	}
	// Unlike a rename, a link fails if the name is taken.
	if err := os.Link(upload.Name(), d.path(key)); err != nil {
		return err
	}
	return d.syncParents(key)
}

// syncParents makes a key's name durable. Any directory above it may be new.
func (d directory) syncParents(key string) error {
	for key != "." {
		key = path.Dir(key)
		if err := disk.Sync(d.path(key)); err != nil {
			return err
		}
	}
	return nil
}
