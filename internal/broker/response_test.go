package broker

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnEchoComesBackAsWhatWasSent(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		for _, user := range []string{"", "a", "ab", "x-access-token"} { // each alignment in base64
			credentials := basic(user + ":" + keyA.StandIn)
			a := c.get("https://a.test/?key="+keyA.StandIn+"&more", "X-Key", keyA.StandIn, "Authorization", credentials)
			a.want(t, 200, "/?key="+keyA.StandIn+"&more ", "X-Key: "+keyA.StandIn+"\r", "Authorization: "+credentials+"\r")
			has(t, r.received(), basic(user+":"+keyA.Value))
		}
	})
}

func TestAValueIsScrubbedInEveryFormAndPlace(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		r.routes.HandleFunc("/leak", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", keyA.Value)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("X-"+keyB.Value, "in a name")
			w.Header().Set("Trailer", "Announced")
			w.WriteHeader(http.StatusUnauthorized)
			flush(w, fmt.Sprintf("json %s, url %s, cut %s…, wrapped %s\n%s, of another host %s, shouted %s.",
				must(json.Marshal(keyA.Value)), url.QueryEscape(keyA.Value), keyA.Value[:30], keyA.Value[:10], keyA.Value[10:], keyB.Value, strings.ToUpper(keyA.Value)))
			w.Header().Set("Announced", keyA.Value)
			w.Header().Set(http.TrailerPrefix+"Unannounced", keyA.Value)
		})
		a := c.get("https://a.test/leak")
		a.want(t, 401, fmt.Sprintf(`json "%s", url %[1]s, cut %[1]s…, wrapped %[1]s, of another host %s, shouted %[1]s.`, keyA.StandIn, keyB.StandIn))
		for _, got := range []string{a.Header.Get("Link"), a.Trailer.Get("Announced"), a.Trailer.Get("Unannounced")} {
			if got != keyA.StandIn {
				t.Errorf("got %v and then %v", a.Header, a.Trailer)
			}
		}
	})
}

func TestAValueSplitAcrossChunksIsScrubbed(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		// A value's first bytes are let go if the rest is very late, so the cuts come after those.
		r.routes.HandleFunc("/split", func(w http.ResponseWriter, got *http.Request) {
			flush(w, "<"+keyA.Value[:8])
			for chunk := range slices.Chunk([]byte(keyA.Value[8:]+">"), must(strconv.Atoi(got.URL.RawQuery))) {
				flush(w, string(chunk))
			}
		})
		for size := 1; size < 30; size += 3 {
			c.get(fmt.Sprint("https://a.test/split?", size)).want(t, 200, "<"+keyA.StandIn+">")
		}
	})
}

func compressed(encoding, text string) string {
	var out bytes.Buffer
	w := map[string]io.WriteCloser{"gzip": gzip.NewWriter(&out), "zlib": zlib.NewWriter(&out), "raw": must(flate.NewWriter(&out, 6))}[encoding]
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestCompressionHidesNoValue(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		text := "bad key " + keyA.Value + "."
		bodies := map[string]string{
			"gzip": compressed("gzip", text), "deflate": compressed("zlib", text), "Deflate": compressed("raw", text),
			"deflate,gzip": compressed("gzip", compressed("zlib", text)), "identity": text, "br": text,
		}
		r.routes.HandleFunc("/packed", func(w http.ResponseWriter, got *http.Request) {
			w.Header().Set("Content-Encoding", got.URL.RawQuery)
			_, _ = io.WriteString(w, bodies[got.URL.RawQuery])
		})
		for encoding := range bodies {
			a := c.get("https://a.test/packed?" + encoding)
			if encoding == "br" {
				a.want(t, 502, `Content-Encoding "br"`)
				continue
			}
			a.want(t, 200, "bad key "+keyA.StandIn+".")
			lacks(t, strings.ToLower(a.Header.Get("Content-Encoding")), "gzip", "deflate")
		}
		c.do(c.request("HEAD", "https://a.test/packed?gzip", nil)).want(t, 200)

		r.routes.HandleFunc("/grpc", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Encoding", "gzip") })
		c.get("https://a.test/grpc", "Grpc-Accept-Encoding", "gzip").want(t, 502, "Grpc-Encoding")
		lacks(t, r.received(), "Grpc-Accept-Encoding")
		c.get("https://a.test", "Accept-Encoding", "zstd, br, gzip").want(t, 200, "Accept-Encoding: gzip\r")
		c.get("https://a.test", "Accept-Encoding", "br").want(t, 200, "Accept-Encoding: identity\r")
	})
}

func TestTheOrdinaryWordsOfAValueAreLeftAlone(t *testing.T) {
	const address, random = "deploy-bot@acme-corporation.example", "Zq8vN3xT1bK7mW5cR9yH"
	scrub := newScrubber([]Binding{{Name: "JIRA_TOKEN", StandIn: "standIn", Value: address + ":" + random}}).start()
	page := "Ask " + address + " about https://hooks.acme-corporation.example/services/"
	for text, want := range map[string]string{page: page, address + ":" + random: "standIn", "(" + random[:16] + ")": "(standIn)"} {
		if got := scrub.text(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRangesDoNotLetAValueOutInPieces(t *testing.T) {
	r := newRig(t)
	r.routes.HandleFunc("/stored", func(w http.ResponseWriter, got *http.Request) {
		if own := got.Header.Get("X-Own-Range"); own != "" {
			got.Header.Set("Range", own)
		}
		http.ServeContent(w, got, "", time.Time{}, strings.NewReader(keyA.Value))
	})
	c := r.client(r.anyHost, 1)
	a := c.get("https://a.test/stored", "Range", "bytes=20-31")
	a.want(t, 200, keyA.StandIn)
	lacks(t, fmt.Sprint(a.Header), "Accept-Ranges")
	c.get("https://a.test/stored", "X-Own-Range", "bytes=20-31").want(t, 502, "a range of bytes")
	c.get("https://a.test", "Range", "items=0-9").want(t, 200, "Range: items=0-9")
}

func TestAShortResponseKeepsALength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text, w := strings.Repeat("padding ", 20_000), httptest.NewRecorder()
		relayResponse(w, &http.Response{
			StatusCode: 200, Request: new(http.Request), ContentLength: int64(len(text + keyA.Value)), Body: io.NopCloser(strings.NewReader(text + keyA.Value)),
		}, newScrubber([]Binding{keyA}).start())
		if got := w.Result().ContentLength; got != int64(w.Body.Len()) || w.Body.String() != text+keyA.StandIn {
			t.Errorf("%d bytes have the length %d", w.Body.Len(), got)
		}
	})
}

func TestEndlessBasicCredentialsStillHideTheValue(t *testing.T) {
	r := newRig(t)
	c := r.client(r.anyHost, 1)
	for n := range 20 {
		credentials := fmt.Sprint(strings.Repeat("u", n), ":", keyA.StandIn)
		made := basic(strings.Replace(credentials, keyA.StandIn, keyA.Value, 1))
		lacks(t, c.get("https://a.test", "Authorization", basic(credentials)).text, made[len(made)-20:][:12])
	}
	if kept := len(r.broker.current.Load().basic); kept >= 20 {
		t.Errorf("%d scrubbers are kept", kept)
	}
}

func TestNoStreamIsHeld(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		// One ends as the value starts, and must still arrive by itself.
		pieces := []string{"data: 1\n\n", "{\"a\":1}\n", "\x00\x01", strings.Repeat("bulk ", 1000), "yes"}
		next := make(chan string)
		r.routes.HandleFunc("/stream", func(w http.ResponseWriter, got *http.Request) {
			for name, values := range got.URL.Query() {
				w.Header()[name] = values
			}
			flush(w, "")
			packer := gzip.NewWriter(w)
			for range pieces {
				piece := <-next
				if w.Header().Get("Content-Encoding") != "" {
					_, _ = io.WriteString(packer, piece)
					_ = packer.Flush()
					piece = ""
				}
				flush(w, piece)
			}
			if w.Header().Get("Content-Length") != "5022" { // the others are not over
				<-got.Context().Done()
			}
		})
		for _, header := range []string{"Content-Type=text/event-stream", "Content-Type=application/x-ndjson", "Content-Encoding=gzip", "Content-Length=5022", "Content-Length=9999999"} {
			response := c.open(c.request("GET", "https://a.test/stream?"+header, nil))
			for _, piece := range pieces {
				next <- piece
				wantNext(t, response.Body, piece)
			}
		}
	})
}

func TestOtherBytesPassUnchanged(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		noise := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		r.routes.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"] = nil
			w.Header().Set("Content-Length", strconv.Itoa(2*len(noise)+len(keyB.Value)))
			_, _ = w.Write(slices.Concat(noise, []byte(keyB.Value), noise))
		})
		if a := c.get("https://a.test/file"); a.text != string(noise)+keyB.StandIn+string(noise) || a.Header["Content-Type"] != nil {
			t.Errorf("got %d bytes and %v", len(a.text), a.Header)
		}
		if a := c.do(c.request("HEAD", "https://a.test/file", nil)); a.ContentLength != int64(2*len(noise)+len(keyB.Value)) {
			t.Errorf("HEAD got the length %d", a.ContentLength)
		}
		r.routes.HandleFunc("/status", func(w http.ResponseWriter, got *http.Request) {
			if got.URL.RawQuery == "304" {
				w.Header().Set("Content-Length", "1000") // of the body that the client already has
			}
			w.WriteHeader(must(strconv.Atoi(got.URL.RawQuery)))
		})
		for _, status := range []int{200, 204, 304, 500} {
			c.get(fmt.Sprint("https://a.test/status?", status)).want(t, status)
		}
	})
}

func TestABrokenResponseDoesNotLookWhole(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		arrived := make(chan bool)
		r.routes.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			flush(w, "start "+keyA.Value[:12])
			<-arrived
			panic(http.ErrAbortHandler)
		})
		response := c.open(c.request("GET", "https://a.test/broken", nil))
		wantNext(t, response.Body, "start ")
		close(arrived)
		if rest, err := io.ReadAll(response.Body); err == nil || len(rest) > 0 {
			t.Errorf("got %q and %v", rest, err)
		}
	})
}

func TestAnErrorQuotesNoValue(t *testing.T) {
	r := newRig(t)
	r.routes.HandleFunc("/garbage", func(w http.ResponseWriter, got *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", got.Header.Get("X-Key"))
	})
	r.client(r.anyHost, 1).get("https://a.test/garbage", "X-Key", keyA.StandIn).want(t, 502, "malformed", keyA.StandIn)
}
