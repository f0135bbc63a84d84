package broker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"
)

func isWebSocket(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(header["Upgrade"], "websocket")
}

// askForWebSocket offers no extension, since compression would hide a value.
func askForWebSocket(header http.Header) {
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
	header.Del("Sec-WebSocket-Extensions")
}

func checkWebSocket(request *http.Request, response *http.Response) error {
	if !isWebSocket(request.Header) || !isWebSocket(response.Header) {
		return errors.New("a protocol other than HTTP and WebSocket")
	}
	if response.Header.Get("Sec-WebSocket-Extensions") != "" {
		return errors.New("a WebSocket extension")
	}
	return nil
}

// relayWebSocket passes the client's frames on untouched, as it would a body, and scrubs the server's.
func relayWebSocket(w http.ResponseWriter, r *http.Request, response *http.Response, scrub *scrub) {
	server := response.Body.(io.ReadWriteCloser) // as net/http promises of a 101
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	stop := context.AfterFunc(r.Context(), func() {
		_ = server.Close()
		_ = client.Close()
	})
	defer stop()

	// Some clients refuse a head that comes in pieces.
	scrub.header(response.Header)
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(head)
	head.WriteString("\r\n")
	if _, err := client.Write(head.Bytes()); err != nil {
		return
	}
	go func() {
		_ = pump(server, withUnread(client, buffered.Reader)) // either way, the client is done
		_ = server.Close()
	}()
	_ = scrubFrames(client, bufio.NewReader(server), scrub.scrubber) // a WebSocket has no way to say why it broke
}

// The first two bytes of a frame, from RFC 6455.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	controlBit   = 0x08
	continuation = 0x00
	closeOpcode  = 0x08

	maskedBit    = 0x80
	longestShort = 125 // also the most that a control frame may carry
	length16     = 126
	length64     = 127
)

var errBadFrame = errors.New("a malformed WebSocket frame")

type frameHead struct {
	final  bool
	opcode byte
	length int64
}

// readFrameHead reads the start of a frame that a server may send.
func readFrameHead(r io.Reader) (frameHead, error) {
	var raw [8]byte
	if _, err := io.ReadFull(r, raw[:2]); err != nil {
		return frameHead{}, err
	}
	if raw[0]&reservedBits != 0 || raw[1]&maskedBit != 0 {
		return frameHead{}, errBadFrame
	}
	head := frameHead{final: raw[0]&finalBit != 0, opcode: raw[0] & opcodeBits, length: int64(raw[1])}
	var err error
	switch head.length {
	case length16:
		_, err = io.ReadFull(r, raw[:2])
		head.length = int64(binary.BigEndian.Uint16(raw[:]))
	case length64:
		_, err = io.ReadFull(r, raw[:])
		head.length = int64(binary.BigEndian.Uint64(raw[:]))
	}
	if head.length < 0 || head.opcode&controlBit != 0 && (!head.final || head.length > longestShort) {
		return frameHead{}, errBadFrame
	}
	return head, err
}

func appendFrame(dst []byte, final bool, opcode byte, payload []byte) []byte {
	if final {
		opcode |= finalBit
	}
	switch size := len(payload); {
	case size <= longestShort:
		dst = append(dst, opcode, byte(size))
	case size <= math.MaxUint16:
		dst = binary.BigEndian.AppendUint16(append(dst, opcode, length16), uint16(size))
	default:
		dst = binary.BigEndian.AppendUint64(append(dst, opcode, length64), uint64(size))
	}
	return append(dst, payload...)
}

// A frameWriter writes a message of unknown length as fragments, with control frames between them.
type frameWriter struct {
	mu     sync.Mutex // a scrub lets go of an ending from a timer
	dst    io.Writer
	opcode byte // of the next fragment
}

func (f *frameWriter) begin(opcode byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opcode = opcode
}

func (f *frameWriter) Write(p []byte) (int, error) { return len(p), f.fragment(false, p) }

func (f *frameWriter) fragment(final bool, payload []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.dst.Write(appendFrame(nil, final, f.opcode, payload))
	f.opcode = continuation
	return err
}

func (f *frameWriter) whole(opcode byte, payload []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.dst.Write(appendFrame(nil, true, opcode, payload))
	return err
}

// scrubFrames copies frames until src ends or fails. A short message stays one frame.
func scrubFrames(dst io.Writer, src io.Reader, scrubber *scrubber) error {
	frames := &frameWriter{dst: dst}
	fragments := scrubber.start()
	defer fragments.end()
	for inMessage := false; ; {
		head, err := readFrameHead(src)
		if err != nil {
			return err
		}
		isControl := head.opcode&controlBit != 0
		switch {
		case !isControl && inMessage != (head.opcode == continuation):
			err = errBadFrame
		case isControl, !inMessage && head.final && head.length <= busyBufferSize:
			err = scrubWholeFrame(frames, src, head, scrubber)
		default:
			if !inMessage {
				frames.begin(head.opcode)
				fragments.Reset(frames)
			}
			inMessage = !head.final
			err = scrubFragment(frames, src, head, fragments)
		}
		if err != nil {
			return err
		}
	}
}

func scrubWholeFrame(frames *frameWriter, src io.Reader, head frameHead, scrubber *scrubber) error {
	payload := make([]byte, head.length)
	if _, err := io.ReadFull(src, payload); err != nil {
		return err
	}
	scrub := scrubber.start()
	defer scrub.end()
	payload = scrub.bytes(payload)
	if head.opcode&controlBit != 0 && len(payload) > longestShort {
		payload = payload[:longestShort]
		if head.opcode == closeOpcode { // a status, and then a reason in UTF-8
			payload = append(payload[:2], bytes.ToValidUTF8(payload[2:], nil)...)
		}
	}
	return frames.whole(head.opcode, payload)
}

func scrubFragment(frames *frameWriter, src io.Reader, head frameHead, scrub *scrub) error {
	payload := &io.LimitedReader{R: src, N: head.length}
	if err := pump(scrub, payload); err != nil {
		return err
	}
	if payload.N > 0 {
		return io.ErrUnexpectedEOF
	}
	if !head.final {
		return nil
	}
	if err := scrub.Flush(); err != nil {
		return err
	}
	return frames.fragment(true, nil)
}
