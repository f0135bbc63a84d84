package registry

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/pack"
)

// A slot is the directory that caches one ref of one registry. Its file holds
// the ETag on a line, the bundle, and a CRC-32C of both, and its mtime is when
// the registry last confirmed it.
//
// Nothing is synced, to keep mounts quick. The checksum catches a file that a
// crash left damaged, which a 304 would otherwise vouch for again and again.
type slot string

var errDamaged = errors.New("the cached bundle is damaged")

const draftPrefix = "draft-"

func (c *Client) slot(ref pack.Ref) slot {
	name := sha256.Sum256([]byte(c.URL() + "\n" + ref.String()))
	return slot(filepath.Join(disk.CacheDir(), "registry", hex.EncodeToString(name[:16])))
}

func (s slot) path() string { return filepath.Join(string(s), "latest") }

func (s slot) drop() { _ = os.Remove(s.path()) }

// confirm notes that the registry still serves the bundle with this ETag.
func (s slot) confirm(etag string) {
	cached, err := s.open()
	if err != nil {
		return
	}
	defer cached.file.Close()
	if etag != "" && cached.etag == etag {
		_ = os.Chtimes(s.path(), time.Time{}, time.Now())
	}
}

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// An entry is an open cache file. It stays the same if another is committed.
type entry struct {
	file      *os.File
	etag      string
	size      int64 // of the bundle
	confirmed time.Time
}

func (s slot) open() (*entry, error) {
	// A refusal by the registry deletes the file. Where that is not possible, the
	// file may be one that should be gone.
	if err := unix.Access(string(s), unix.W_OK); err != nil {
		return nil, err
	}
	file, err := os.Open(s.path())
	if err != nil {
		return nil, err
	}
	line, readErr := bufio.NewReader(file).ReadSlice('\n')
	etag := strings.TrimSuffix(string(line), "\n")
	info, statErr := file.Stat()
	if readErr != nil || statErr != nil || strings.ContainsFunc(etag, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		_ = file.Close()
		return nil, errDamaged
	}
	return &entry{file, etag, info.Size() - int64(len(line)) - crc32.Size, info.ModTime()}, nil
}

func (e *entry) read() (*Blob, error) {
	if e.size <= 0 || e.size > MaxSize {
		return nil, errDamaged
	}
	buffer, err := crypto.NewBuffer(int(e.size))
	if err != nil {
		return nil, err
	}
	line := e.etag + "\n"
	var want [crc32.Size]byte
	_, bundleErr := e.file.ReadAt(buffer.Bytes(), int64(len(line)))
	_, sumErr := e.file.ReadAt(want[:], int64(len(line))+e.size)
	sum := newChecksum()
	_, _ = io.WriteString(sum, line)
	sum.Write(buffer.Bytes())
	if bundleErr != nil || sumErr != nil || sum.Sum32() != binary.BigEndian.Uint32(want[:]) {
		buffer.Close()
		return nil, errDamaged
	}
	return &Blob{Buffer: buffer, Tag: newTag(e.etag, buffer.Bytes())}, nil
}

// A draft is a download on its way into the cache. After any failure it does
// nothing, and it never fails the download. A nil draft may be committed or
// discarded.
type draft struct {
	slot slot
	file *os.File // nil after a failure, and once committed or discarded
	sum  hash.Hash32
}

func (s slot) draft(etag string) *draft {
	d := &draft{slot: s, sum: newChecksum()}
	if os.MkdirAll(string(s), 0o700) == nil {
		disk.RemoveAbandoned(string(s), draftPrefix, maxTransfer)
		d.file, _ = os.CreateTemp(string(s), draftPrefix)
	}
	_, _ = io.WriteString(d, etag+"\n")
	return d
}

func (d *draft) Write(p []byte) (int, error) {
	if d.file != nil {
		d.sum.Write(p)
		if _, err := d.file.Write(p); err != nil {
			d.discard()
		}
	}
	return len(p), nil
}

func (d *draft) commit() {
	if d == nil || d.file == nil {
		return
	}
	_, err := d.file.Write(d.sum.Sum(nil))
	if err != nil || d.file.Close() != nil || os.Rename(d.file.Name(), d.slot.path()) != nil {
		d.discard()
	}
	d.file = nil
}

func (d *draft) discard() {
	if d == nil || d.file == nil {
		return
	}
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
	d.file = nil
}
