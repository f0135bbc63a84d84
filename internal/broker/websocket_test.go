package broker

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const (
	textOpcode = 0x1
	pingOpcode = 0x9
)

func frame(final bool, opcode byte, payload string) string {
	return string(appendFrame(nil, final, opcode, []byte(payload)))
}

type wholeMessage struct {
	opcode  byte
	payload string
}

// messagesOf joins fragments, and fails on any frame that is out of order. The last message may be unfinished.
func messagesOf(t *testing.T, stream []byte) (messages []wholeMessage) {
	t.Helper()
	var open *wholeMessage
	for r := bytes.NewReader(stream); r.Len() > 0; {
		head := must(readFrameHead(r))
		payload := make([]byte, head.length)
		must(io.ReadFull(r, payload))
		switch {
		case head.opcode&controlBit != 0:
			messages = append(messages, wholeMessage{head.opcode, string(payload)})
			continue
		case (open != nil) != (head.opcode == continuation):
			t.Fatalf("a frame with opcode %d is out of order", head.opcode)
		case open == nil:
			open = &wholeMessage{opcode: head.opcode}
		}
		open.payload += string(payload)
		if head.final {
			messages, open = append(messages, *open), nil
		}
	}
	return messages
}

func webSocketRequest(path string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Extensions: permessage-deflate\r\nSec-WebSocket-Protocol: key." + keyA.StandIn + "\r\n\r\n"
}

func TestAWebSocketGetsTheValueAndGivesBackTheStandIn(t *testing.T) {
	r := newRig(t)
	// RFC 6455's example of a client's frame, and one of a server's.
	const maskedHello, hello = "\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58", "\x81\x05Hello"
	long := strings.Repeat("é", 100_000)
	r.routes.HandleFunc("/socket", func(w http.ResponseWriter, got *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: %s\r\n\r\n",
			got.Header.Get("Sec-WebSocket-Protocol"))
		if sent, _ := buffered.Peek(len(maskedHello)); string(sent) != maskedHello {
			return
		}
		fmt.Fprint(conn, hello, frame(true, textOpcode, "whole "+keyA.Value),
			frame(false, textOpcode, "split "+keyA.Value[:12]), frame(true, pingOpcode, keyA.Value), frame(true, continuation, keyA.Value[12:]+"."),
			frame(true, textOpcode, long+keyA.Value+long), frame(true, closeOpcode, "\x03\xe8"+keyA.Value))
	})
	conn := r.client(r.anyHost, 1).dial("a.test")
	fmt.Fprint(conn, webSocketRequest("/socket"))
	head := make([]byte, 4096)
	head = head[:must(conn.Read(head))] // in one piece
	response := must(http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), nil))
	has(t, response.Status+response.Header.Get("Sec-WebSocket-Protocol"), "101", "key."+keyA.StandIn)
	sent := r.received()
	has(t, sent, "key."+keyA.Value)
	lacks(t, sent, "deflate")

	fmt.Fprint(conn, maskedHello)
	wantNext(t, conn, hello)
	want := []wholeMessage{
		{textOpcode, "whole " + keyA.StandIn}, {pingOpcode, keyA.StandIn}, {textOpcode, "split " + keyA.StandIn + "."},
		{textOpcode, long + keyA.StandIn + long}, {closeOpcode, "\x03\xe8" + keyA.StandIn},
	}
	if got := messagesOf(t, must(io.ReadAll(conn))); !slices.Equal(got, want) {
		t.Errorf("got %.80v", got)
	}
	r.wantUses("KEY_A a.test 101")
}

func TestAnUpgradeThatCannotBeScrubbedIsRefused(t *testing.T) {
	r := newRig(t)
	answers := map[string]string{"extension": "websocket\r\nSec-WebSocket-Extensions: permessage-deflate", "protocol": "h2c"}
	r.routes.HandleFunc("/socket", func(w http.ResponseWriter, got *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n%s", answers[got.URL.RawQuery], keyA.Value)
	})
	for cause := range answers {
		ask(r.client(r.anyHost, 1).dial("a.test"), webSocketRequest("/socket?"+cause)).want(t, 502, cause)
	}
}

func TestACloseFrameStaysValidWhenItsStandInIsLonger(t *testing.T) {
	var out bytes.Buffer
	in := frame(true, closeOpcode, "\x03\xe8"+"12345678"+strings.Repeat("é", 57))
	_ = scrubFrames(&out, strings.NewReader(in), newScrubber([]Binding{{StandIn: "longerStandIn0", Value: "12345678"}}))
	if got := messagesOf(t, out.Bytes())[0].payload; !strings.HasPrefix(got, "\x03\xe8longerStandIn0é") || !utf8.ValidString(got[2:]) {
		t.Errorf("got %q", got)
	}
}

func FuzzScrubFrames(f *testing.F) {
	f.Add([]byte(frame(true, textOpcode, keyB.Value) + frame(true, closeOpcode, "")))
	f.Add([]byte(frame(false, textOpcode, keyB.Value[:9]) + frame(true, pingOpcode, "") + frame(true, continuation, keyB.Value[9:])))
	f.Add([]byte("\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xff" + keyB.Value))
	f.Add([]byte("\x82\x7e\x00\x01a\x80\x00\xc1\x00"))
	scrubber := newScrubber([]Binding{keyB})
	f.Fuzz(func(t *testing.T, in []byte) {
		var out bytes.Buffer
		_ = scrubFrames(&out, bytes.NewReader(in), scrubber)
		for _, m := range messagesOf(t, out.Bytes()) {
			lacks(t, m.payload, keyB.Value)
		}
	})
}
