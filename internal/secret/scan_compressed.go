package secret

import (
	"bufio"
	"compress/gzip"
	"io"

	"github.com/envofs/envofs/internal/inplace"
)

// compressions are known by the bytes that their files start with.
var compressions = []struct{ name, magic string }{
	{"gzip", "\x1f\x8b\x08"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"xz", "\xfd7zXZ\x00"}, {"bzip2", "BZh9"},
	{"zip", "PK\x03\x04"}, {"7z", "7z\xbc\xaf\x27\x1c"}, {"lz4", "\x04\x22\x4d\x18"},
}

// unpacked returns the content of r without its gzip, if it has that. It names
// any compression that is left.
func unpacked(r io.Reader) (content io.Reader, compression string, err error) {
	content, compression, err = sniffCompression(r)
	if err != nil || compression != "gzip" {
		return content, compression, err
	}
	content, err = gzip.NewReader(content)
	if err != nil {
		return nil, "", err
	}
	return sniffCompression(content)
}

// sniffCompression names the compression of r, if any. whole still gives all of r.
func sniffCompression(r io.Reader) (whole io.Reader, compression string, err error) {
	const longestMagic = 6
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(longestMagic)
	if err != nil && err != io.EOF {
		return nil, "", err
	}
	for _, c := range compressions {
		if inplace.HasPrefix(start, c.magic) {
			return buffered, c.name, nil
		}
	}
	return buffered, "", nil
}
