package broker

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// limitEncodings asks only for what decompress can undo.
func limitEncodings(header http.Header) {
	accepted := "identity"
	if httpguts.HeaderValuesContainsToken(header["Accept-Encoding"], "gzip") {
		accepted = "gzip"
	}
	header["Accept-Encoding"] = []string{accepted}
	for _, name := range messageEncodings {
		delete(header, name.accepted)
	}
}

// messageEncodings are the headers of protocols that compress each message within a body.
var messageEncodings = []struct{ accepted, used string }{
	{"Grpc-Accept-Encoding", "Grpc-Encoding"},
	{"Connect-Accept-Encoding", "Connect-Content-Encoding"},
}

// decompress undoes the Content-Encoding of a response, even one that was not asked for.
func decompress(response *http.Response) error {
	for _, name := range messageEncodings {
		if used := response.Header.Get(name.used); used != "" && used != "identity" {
			return fmt.Errorf("the %s %q", name.used, used)
		}
	}
	const mostLayers = 4
	layers := strings.FieldsFunc(strings.Join(response.Header["Content-Encoding"], ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(layers) > mostLayers {
		return errors.New("too many layers of compression")
	}
	for _, layer := range slices.Backward(layers) {
		var open func(*bufio.Reader) (io.Reader, error)
		switch strings.ToLower(layer) {
		case "identity", "none", "utf-8", "binary": // all but the first are mistakes that servers make
			continue
		case "gzip", "x-gzip":
			open = func(r *bufio.Reader) (io.Reader, error) { return gzip.NewReader(r) }
		case "deflate":
			open = openDeflate
		default:
			return fmt.Errorf("the Content-Encoding %q", layer)
		}
		response.Body = &decompressor{ReadCloser: response.Body, open: open}
		for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest"} {
			delete(response.Header, name)
		}
	}
	return nil
}

// openDeflate reads "deflate" with its zlib header, or without as some servers send it.
func openDeflate(r *bufio.Reader) (io.Reader, error) {
	start, err := r.Peek(2)
	if err != nil {
		return nil, err
	}
	if start[0]&0x0f == 8 && (int(start[0])<<8|int(start[1]))%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}

// A decompressor starts at the first Read, so that the header of a response need not wait for its body.
type decompressor struct {
	io.ReadCloser
	open  func(*bufio.Reader) (io.Reader, error)
	plain io.Reader
}

func (d *decompressor) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open(bufio.NewReader(d.ReadCloser))
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}
