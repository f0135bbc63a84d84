package pack

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// A sealed skill is one file:
//
//	sealedSkillMagic
//	the length of the next part, in 4 bytes, big-endian
//	the index, sealed
//	the content of all files, end to end, sealed in pieces of pieceSize
//
// Each part is bound to the file's name and to its own position. The name follows
// from the index, and a sealed version lists the names, so nothing can be swapped.
const (
	sealedSkillMagic = "envofs-skill-v1\n"
	sealedHeadSize   = len(sealedSkillMagic) + 4
	pieceSize        = 256 << 10
)

var errAlteredSkill = errors.New("its file was altered or cut short")

// A sealer is what a sealed file keeps of its key.
type sealer struct {
	vault *crypto.Vault
	keyID string
}

func sealerOf(key *crypto.Key) sealer { return sealer{key.Vault(), key.Alias("sealer")} }

// A sealedFile is where a Tree's files are.
type sealedFile struct {
	sealer
	dir, name string // a temporary file has no dir
	// signed is set in a pack with members. Any of them can seal a file, so what is
	// read is also checked against the digest that the pack's signature covers.
	signed *sealedBodySkill
	// open returns the same open file each time, so the file may be deleted after
	// the first. The collector closes it.
	open func() (*os.File, error)

	contentStart int64       // is set by readIndex
	intact       atomic.Bool // all of it has been read and authenticated
}

func newSealedFile(s sealer, dir, name string) *sealedFile {
	return &sealedFile{sealer: s, dir: dir, name: name, open: sync.OnceValues(func() (*os.File, error) {
		file, _, err := disk.OpenRegular(dir + "/" + name)
		return file, err
	})}
}

func indexContext(name string) string        { return "envofs:skill:" + name }
func pieceContext(name string, i int) string { return indexContext(name) + "/" + strconv.Itoa(i) }

// damaged notes and returns a failure to read the sealed file.
func (t *Tree) damaged(cause error) error {
	err := message.WithHint(fmt.Errorf("cannot read the skill %q from the store: %w", t.Name, cause),
		"give `envofs pack` its directory again with --skill, or take it out with `--drop-skill %s`", message.ForShell(t.Name))
	t.damage.Store(&err)
	return err
}

// formatIndex writes each entry as a path without prefix, a NUL, a byte for the
// execute bit, a size in 4 bytes and a digest.
func formatIndex(index []indexEntry, prefix string) (text []byte) {
	for _, e := range index {
		var executable byte
		if e.Executable {
			executable = 1
		}
		text = append(append(text, strings.TrimPrefix(e.Path, prefix)...), 0, executable)
		text = append(binary.BigEndian.AppendUint32(text, uint32(e.Size)), e.digest[:]...)
	}
	return text
}

func parseIndex(text, prefix string) ([]indexEntry, error) {
	const fixedSize = 1 + 4 + len(Digest{})
	index := make([]indexEntry, 0, len(text)/(2*fixedSize))
	for text != "" {
		path, rest, _ := strings.Cut(text, "\x00")
		if len(rest) < fixedSize {
			return nil, errAlteredSkill
		}
		e := indexEntry{Header: Header{Path: prefix + path, Executable: rest[0] != 0, Size: int(binary.BigEndian.Uint32([]byte(rest[1:5])))}}
		copy(e.digest[:], rest[5:])
		if err := checkPath(strings.TrimSuffix(e.Path, "/")); err != nil {
			return nil, err
		}
		index = append(index, e)
		text = rest[fixedSize:]
	}
	return index, nil
}

// readPart reads and opens the part at offset, which fills sealed, in place.
func (s *sealedFile) readPart(sealed []byte, offset int64, context string) ([]byte, error) {
	if err := s.readAt(sealed, offset); err != nil {
		return nil, err
	}
	plain, err := s.vault.Open(sealed[:0], sealed, context)
	if err != nil {
		return nil, errAlteredSkill
	}
	return plain, nil
}

func (s *sealedFile) readAt(p []byte, offset int64) error {
	file, err := s.open()
	if err != nil {
		return err
	}
	_, err = file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return errAlteredSkill
	}
	return err
}

func (s *sealedFile) readIndex(prefix string) ([]indexEntry, error) {
	var head [sealedHeadSize]byte
	if err := s.readAt(head[:], 0); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[len(sealedSkillMagic):]))
	if !strings.HasPrefix(string(head[:]), sealedSkillMagic) {
		return nil, errAlteredSkill
	}
	s.contentStart = int64(sealedHeadSize) + size
	// Nothing has vouched for the size yet, so the file must prove that long.
	if err := s.readAt(head[:1], s.contentStart-1); err != nil {
		return nil, err
	}
	text, err := s.readPart(make([]byte, size), int64(sealedHeadSize), indexContext(s.name))
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(string(text), prefix)
	if err != nil || s.signed == nil {
		return index, err
	}
	return s.signed.checkIndex(index, prefix)
}

var pieceBuffers = sync.Pool{New: func() any { return new([pieceSize + crypto.VaultOverhead]byte) }}

// readPiece returns piece i of total bytes of content, in a part of scratch.
func (s *sealedFile) readPiece(scratch []byte, i, total int) ([]byte, error) {
	size := min(pieceSize, total-i*pieceSize) + crypto.VaultOverhead
	return s.readPart(scratch[:size], s.contentStart+int64(i)*(pieceSize+crypto.VaultOverhead), pieceContext(s.name, i))
}

// readFiles authenticates all the content, and returns it sealed in memory.
func (s *sealedFile) readFiles(index []indexEntry) ([]File, error) {
	starts := make([]int, len(index)+1)
	for i, e := range index {
		starts[i+1] = starts[i] + e.Size
	}
	total := starts[len(index)]
	buffer, err := crypto.NewBuffer(total)
	if err != nil {
		return nil, err
	}
	err = crypto.InParallel((total+pieceSize-1)/pieceSize, func(i int) error {
		scratch := pieceBuffers.Get().(*[pieceSize + crypto.VaultOverhead]byte)
		defer pieceBuffers.Put(scratch)
		piece, err := s.readPiece(scratch[:], i, total)
		copy(buffer.Bytes()[i*pieceSize:], piece)
		clear(scratch[:min(len(scratch), total+crypto.VaultOverhead)])
		return err
	})
	if err != nil {
		buffer.Close()
		return nil, err
	}
	files := make([]File, len(index))
	err = crypto.InParallel(len(files), func(i int) error {
		content := buffer.Bytes()[starts[i]:starts[i+1]]
		if s.signed != nil && sha256.Sum256(content) != index[i].digest {
			return errAlteredSkill
		}
		files[i] = File{index[i].Path, index[i].Executable, buffer.Seal(content)}
		return nil
	})
	if err != nil {
		buffer.Close()
		return nil, err
	}
	return files, nil
}

// A contentStream reads a sealed skill's content, one authenticated piece at a time.
type contentStream struct {
	tree    *Tree
	next    int // the number of the next piece
	scratch []byte
	piece   []byte // what is left of the current one
	check   *contentCheck
}

func (c *contentStream) Read(p []byte) (n int, err error) {
	if t := c.tree; len(c.piece) == 0 {
		if c.next*pieceSize >= t.Bytes {
			return 0, t.damaged(errAlteredSkill) // the index promised more
		}
		piece, err := t.sealed.readPiece(c.scratch, c.next, t.Bytes)
		if err == nil && t.sealed.signed != nil {
			err = c.checkSigned(piece)
		}
		if err != nil {
			return 0, t.damaged(err)
		}
		c.piece = piece
		c.next++
	}
	n = copy(p, c.piece)
	c.piece = c.piece[n:]
	return n, nil
}

// SealedName returns the name of the skill's sealed file. Skills with the same
// files have the same name, and without the key it tells nothing of them.
func (t *Tree) SealedName(key *crypto.Key) string {
	if t.sealed != nil && t.sealed.keyID == key.Alias("sealer") {
		return t.sealed.name
	}
	label := "skill " + t.Digest().String()
	index, _ := t.list() // WriteSealed reports a failure
	for _, f := range index {
		if f.IsDir() {
			label += "\x00" + strings.TrimPrefix(f.Path, t.prefix())
		}
	}
	return key.Alias(label)
}

// WriteSealed writes the skill's sealed file.
func (t *Tree) WriteSealed(w io.Writer, key *crypto.Key) error {
	index, err := t.list()
	if err != nil {
		return err
	}
	vault, name := key.Vault(), t.SealedName(key)
	sealedIndex := vault.Seal(nil, formatIndex(index, t.prefix()), indexContext(name))
	head := binary.BigEndian.AppendUint32([]byte(sealedSkillMagic), uint32(len(sealedIndex)))
	if _, err := w.Write(append(head, sealedIndex...)); err != nil {
		return err
	}

	scratch := make([]byte, min(t.Bytes, pieceSize)+crypto.VaultOverhead)
	defer clear(scratch)
	filled, pieces := 0, 0
	flush := func() error {
		_, err := w.Write(vault.Seal(scratch[:0], scratch[:filled], pieceContext(name, pieces)))
		filled = 0
		pieces++
		return err
	}
	err = t.EachFile(func(f Header, content io.Reader) error {
		for left := f.Size; left > 0; {
			n, err := io.ReadFull(content, scratch[filled:min(filled+left, pieceSize)])
			filled += n
			left -= n
			if err == nil && filled == pieceSize {
				err = flush()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || filled == 0 {
		return err
	}
	return flush()
}

// SealedIn reports whether dir has the sealed file of one of p's skills, intact.
func (p *Pack) SealedIn(dir string, t *Tree) bool {
	key := p.key
	name := t.SealedName(key)
	if t.sealed != nil && t.sealed.dir == dir && t.sealed.name == name && t.sealed.intact.Load() {
		return true
	}
	stored := &Tree{Name: t.Name, Bytes: t.Bytes, sealed: newSealedFile(sealerOf(key), dir, name)}
	if p.Members != nil {
		stored.sealed.signed = &sealedBodySkill{t.Name, t.Digest(), t.Files, t.Bytes}
	}
	if file, err := stored.sealed.open(); err == nil {
		defer file.Close()
	}
	return stored.Verify() == nil
}

// stow moves the files from memory to a sealed file that has no name.
func (t *Tree) stow(key *crypto.Key) error {
	if t.sealed != nil {
		t.files = nil
		return nil
	}
	file, err := os.CreateTemp("", "envofs-")
	if err != nil {
		return err
	}
	sealed := &sealedFile{sealer: sealerOf(key), name: t.SealedName(key)}
	sealed.open = func() (*os.File, error) { return file, nil }
	err = os.Remove(file.Name())
	if err == nil {
		err = t.WriteSealed(file, key)
	}
	if err != nil {
		file.Close()
		return err
	}
	t.sealed, t.files, t.index = sealed, nil, nil
	return nil
}
