package pack

import (
	"crypto/sha256"
	"hash"
	"slices"
)

// checkIndex returns the files of a sealed skill's index, if they are those that
// were signed. The index then vouches for their content.
func (s *sealedBodySkill) checkIndex(index []indexEntry, prefix string) ([]indexEntry, error) {
	files := slices.DeleteFunc(index, indexEntry.IsDir)
	size := 0
	for _, f := range files {
		size += f.Size
	}
	if sha256.Sum256(formatIndex(files, prefix)) != s.Digest || len(files) != s.Files || size != s.Bytes {
		return nil, errAlteredSkill
	}
	return files, nil
}

// A contentCheck compares a skill's content, as it streams by, with its index.
type contentCheck struct {
	files []indexEntry // those that are not complete
	seen  int          // of the first of them
	sum   hash.Hash
}

// checkSigned fails for a piece in which a file ends that is not as it was signed.
// The start of a long file has been handed on by then, so whoever streams a skill
// must discard their output after an error.
func (c *contentStream) checkSigned(piece []byte) error {
	if c.check == nil {
		index, err := c.tree.list()
		if err != nil {
			return err
		}
		c.check = &contentCheck{files: index, sum: sha256.New()}
	}
	return c.check.add(piece)
}

func (c *contentCheck) add(piece []byte) error {
	for len(c.files) > 0 {
		f := c.files[0]
		n := min(f.Size-c.seen, len(piece))
		c.sum.Write(piece[:n])
		piece, c.seen = piece[n:], c.seen+n
		if c.seen < f.Size {
			return nil
		}
		if Digest(c.sum.Sum(nil)) != f.digest {
			return errAlteredSkill
		}
		c.sum.Reset()
		c.files, c.seen = c.files[1:], 0
	}
	return nil
}
