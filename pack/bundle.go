package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/inplace"
)

const bundleFormat = "envo-bundle-v1"

// OpenBundleFile opens the bundle in a file. See OpenBundle.
func OpenBundleFile(path string, key *crypto.Key, ref Ref) (*Pack, error) {
	file, size, err := openRegular(path)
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
	err = inParallel((len(text)+chunk-1)/chunk, func(i int) error {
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
	return OpenBundle(buffer, key, ref)
}

// OpenBundle opens a bundle where it lies, and takes over the buffer.
// ref is what the bundle was pushed to, or zero if it never was.
func OpenBundle(buffer *crypto.Buffer, key *crypto.Key, ref Ref) (p *Pack, err error) {
	defer func() {
		if err != nil {
			buffer.Close()
		}
	}()
	box, err := crypto.ParseBox(buffer.Bytes())
	if err != nil {
		return nil, fmt.Errorf("it is not a bundle: %w", err)
	}
	if box.Bound && ref.IsZero() {
		return nil, hint.With(errors.New("this bundle is bound to the ref that it was pushed to"),
			"name that ref with --ref PROJECT/ENVIRONMENT")
	}
	var entries []bundleEntry
	crypto.Discreetly(func() {
		var payload []byte
		if payload, err = box.Open(key, ref.context()); err == nil {
			buffer.Truncate(len(payload))
			entries, err = indexBundle(payload)
		}
	})
	switch {
	case errors.Is(err, crypto.ErrMismatch) && box.Bound:
		return nil, mismatch(key, fmt.Sprintf("the bundle was altered or was not pushed to %v", ref))
	case errors.Is(err, crypto.ErrMismatch):
		return nil, mismatch(key, "the bundle was altered")
	case err != nil:
		return nil, err
	}
	files, err := sealEntries(buffer, entries)
	if err != nil {
		return nil, err
	}
	if p, err = open(files, key); err != nil {
		return nil, err
	}
	// An unbound box opens under any ref, so its manifest has to vouch for it.
	if !box.Bound && !ref.IsZero() && p.Manifest.Ref() != ref {
		return nil, fmt.Errorf("the bundle holds %q, not %v", p.Manifest.Ref(), ref)
	}
	return p, nil
}

// A bundleEntry locates a file's base64 in the decrypted payload.
type bundleEntry struct {
	path       string
	start, end int
	mode       int // negative if the writer gave none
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
		} else if data == nil {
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
// rest of the payload.
func sealEntries(buffer *crypto.Buffer, entries []bundleEntry) ([]File, error) {
	payload := buffer.Bytes()
	files := make([]File, len(entries))
	if len(entries) > 0 {
		clear(payload[:entries[0].start])
	}
	return files, inParallel(len(entries), func(i int) error {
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
		files[i] = File{entry.path, executable, buffer.Seal(data[:n])}
		return nil
	})
}

// Bundle returns the pack as one encrypted blob, for a registry's ref or, if
// ref is zero, for a file.
func (p *Pack) Bundle(key *crypto.Key, ref Ref) ([]byte, error) {
	for _, name := range p.Manifest.SkillNames(Bundled) {
		if !HasFile(p.Skill(name)) {
			return nil, fmt.Errorf("the skill %q has only empty directories, which a bundle cannot carry", name)
		}
	}
	// skeleton is the payload without the files' data, which goes into gaps.
	type gap struct {
		at      int
		content crypto.Sealed
	}
	var gaps []gap
	skeleton := bytes.NewBufferString(`{"format":"` + bundleFormat + `","files":[`)
	dataSize := 0
	for _, f := range p.files {
		if f.IsDir() {
			continue
		} else if !utf8.ValidString(f.Path) {
			return nil, fmt.Errorf("the path %q is not UTF-8, which a bundle requires", f.Path)
		}
		if len(gaps) > 0 {
			skeleton.WriteByte(',')
		}
		skeleton.WriteString(`{"path":`)
		inplace.WriteString(skeleton, []byte(f.Path))
		fmt.Fprintf(skeleton, `,"mode":%d,"data":"`, f.mode())
		gaps = append(gaps, gap{skeleton.Len(), f.Content})
		skeleton.WriteString(`"}`)
		dataSize += base64.StdEncoding.EncodedLen(f.Content.Len())
	}
	skeleton.WriteString("]}")

	size := skeleton.Len() + dataSize
	if base64.StdEncoding.EncodedLen(size) > MaxSize-1024 { // the box has a header too
		return nil, fmt.Errorf("as a bundle, %w", ErrTooLarge)
	}
	buffer, err := crypto.NewBuffer(size + crypto.Overhead)
	if err != nil {
		return nil, err
	}
	defer buffer.Close()
	payload, copied := buffer.Bytes()[:0], 0
	chunk := make([]byte, 3<<15) // a multiple of 3, so that only the last is padded
	defer clear(chunk)
	for _, gap := range gaps {
		payload, copied = append(payload, skeleton.Bytes()[copied:gap.at]...), gap.at
		for offset := 0; offset < gap.content.Len(); offset += len(chunk) {
			n, _ := gap.content.ReadAt(chunk, int64(offset))
			start := len(payload)
			payload = payload[:start+base64.StdEncoding.EncodedLen(n)]
			base64.StdEncoding.Encode(payload[start:], chunk[:n])
		}
	}
	payload = append(payload, skeleton.Bytes()[copied:]...)
	return crypto.SealBox(key, ref.context(), payload).Compact(), nil
}
