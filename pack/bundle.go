package pack

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/segmentio/asm/base64"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/message"
)

const bundleFormat = "envo-bundle-v1"

// Reasons why a bundle does not open, for errors.Is.
var (
	ErrBound       = errors.New("this bundle is bound to the ref that it was pushed to")
	ErrGitConflict = errors.New("it holds both sides of a git conflict")
)

// OpenBundleFile opens the bundle in a file. See OpenBundle.
func OpenBundleFile(path string, keyring Keyring, ref Ref) (*Pack, error) {
	file, size, err := disk.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > MaxSize {
		return nil, ErrTooLarge
	}
	buffer, err := crypto.NewBuffer(int(size))
	if err != nil {
		return nil, err
	}
	const chunk = 2 << 20 // one huge page, so that the cores do not fault on the same one
	text := buffer.Bytes()
	err = crypto.InParallel((len(text)+chunk-1)/chunk, func(i int) error {
		_, err := file.ReadAt(text[i*chunk:min((i+1)*chunk, len(text))], int64(i*chunk))
		if err == io.EOF {
			return errChanged(path)
		}
		return err
	})
	if err != nil {
		buffer.Close()
		return nil, err
	}
	return OpenBundle(buffer, keyring, ref)
}

// OpenBundle opens a bundle where it lies, and takes over the buffer.
// ref is what the bundle was pushed to, or zero if it never was.
func OpenBundle(buffer *crypto.Buffer, keyring Keyring, ref Ref) (p *Pack, err error) {
	defer func() {
		if err != nil {
			buffer.Close()
		}
	}()
	if bytes.HasPrefix(buffer.Bytes(), []byte("<<<<<<< ")) {
		return nil, message.WithHint(ErrGitConflict,
			"take the other side with `git checkout --theirs FILE` (--ours in a rebase); `envofs pack PROJECT/ENV --bundle FILE` then merges yours in")
	}
	box, err := crypto.ParseBox(buffer.Bytes())
	if err != nil {
		return nil, fmt.Errorf("it is not a bundle: %w", err)
	}
	if box.Bound && ref.IsZero() {
		return nil, message.WithHint(ErrBound, "name that ref with --ref PROJECT/ENVIRONMENT")
	}
	a, err := unlock(keyring, box.Members, func(key *crypto.Key) bool { return box.Fits(key, ref.context()) })
	if err != nil {
		return nil, err
	}
	var entries []bundleEntry
	crypto.Discreetly(func() {
		var payload []byte
		payload, err = box.Open(a.key, ref.context())
		if err == nil {
			buffer.Truncate(len(payload))
			entries, err = indexBundle(payload)
		}
	})
	switch {
	case errors.Is(err, crypto.ErrMismatch) && a.members != nil:
		return nil, notGenuine(errors.New("the bundle was altered, or is another environment's"), a.members)
	case errors.Is(err, crypto.ErrMismatch) && box.Bound:
		return nil, mismatch(a.key, fmt.Sprintf("the bundle was altered or was not pushed to %v", ref))
	case errors.Is(err, crypto.ErrMismatch):
		return nil, mismatch(a.key, "the bundle was altered")
	case err != nil:
		return nil, err
	}
	files, err := sealEntries(buffer, entries, a.members != nil)
	if err != nil {
		return nil, err
	}
	if a.members != nil {
		a.digests = make(map[string]Digest, len(entries))
		for _, entry := range entries {
			a.digests[entry.path] = *entry.digest
		}
	}
	p, err = a.open(files, nil, authenticated)
	if err != nil {
		return nil, err
	}
	// An unbound box opens under any ref, so its manifest has to vouch for it. So it
	// has where there are members, since a reader can bind a box to any ref.
	if (!box.Bound || a.members != nil) && !ref.IsZero() && p.Manifest.Ref() != ref {
		return nil, fmt.Errorf("the bundle holds %q, not %v", p.Manifest.Ref(), ref)
	}
	return p, nil
}

// A bundleEntry locates a file's base64 in the decrypted payload.
type bundleEntry struct {
	path       string
	start, end int
	mode       int // negative if the writer gave none
	digest     *Digest
}

func indexBundle(payload []byte) ([]bundleEntry, error) {
	var entries []bundleEntry
	top, err := inplace.Read(payload, "files", func(file inplace.Object) error {
		if len(entries) == maxFiles {
			return errTooManyFiles
		}
		name, data := file.Get("path"), file.Get("data")
		entry := bundleEntry{path: string(name[:min(len(name), maxPathLength+1)]), mode: -1}
		if err := checkPath(entry.path); err != nil {
			return err
		}
		if data == nil {
			return fmt.Errorf("the file %q has no data", entry.path)
		}
		entry.start = cap(payload) - cap(data)
		entry.end = entry.start + len(data)
		if mode := file.Get("mode"); mode != nil {
			if bits, err := strconv.ParseUint(string(mode), 10, 16); err == nil {
				entry.mode = int(bits)
			}
		}
		entries = append(entries, entry)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, checkFormat(top, bundleFormat)
}

// sealEntries decodes and seals each file over its own base64, and wipes the
// rest of the payload. With hash it also sets each entry's digest.
func sealEntries(buffer *crypto.Buffer, entries []bundleEntry, hash bool) ([]File, error) {
	payload := buffer.Bytes()
	files := make([]File, len(entries))
	if len(entries) > 0 {
		clear(payload[:entries[0].start])
	}
	return files, crypto.InParallel(len(entries), func(i int) error {
		entry, next := entries[i], len(payload)
		if i+1 < len(entries) {
			next = entries[i+1].start
		}
		data := payload[entry.start:entry.end:entry.end]
		n, err := base64.StdEncoding.Decode(data, data)
		if err != nil {
			return fmt.Errorf("the data of %q is not base64", entry.path)
		}
		clear(payload[entry.start+n : next])
		executable := entry.mode&0o111 != 0
		if entry.mode < 0 {
			executable = bytes.HasPrefix(data[:n], []byte("#!")) || bytes.HasPrefix(data[:n], []byte("\x7fELF"))
		}
		if hash {
			entries[i].digest = new(Digest(sha256.Sum256(data[:n])))
		}
		files[i] = File{entry.path, executable, buffer.Seal(data[:n])}
		return nil
	})
}
