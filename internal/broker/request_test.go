package broker

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestAValueGoesIntoHeadersBasicAuthAndTheQueryOnly(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		arrived := make(chan string, 1)
		r.routes.HandleFunc("/v1/", func(_ http.ResponseWriter, got *http.Request) {
			_, password, _ := got.BasicAuth()
			arrived <- strings.Join([]string{
				got.Proto, got.Header.Get("X-Key"), password, got.URL.Query().Get("key"), got.URL.EscapedPath(), string(must(io.ReadAll(got.Body))),
			}, "\n")
		})
		path := "/v1/a%2Fb/" + keyA.StandIn
		a := c.do(c.request("POST", "https://a.test"+path+"?z=%7e+1&key="+keyA.StandIn, strings.NewReader(keyA.StandIn),
			"X-Key", "Bearer "+keyA.StandIn, "Authorization", basic("git:"+keyA.StandIn)))
		want := strings.Join([]string{a.Proto, "Bearer " + keyA.Value, keyA.Value, keyA.Value, path, keyA.StandIn}, "\n")
		if got := <-arrived; got != want || c.ForceAttemptHTTP2 != (a.ProtoMajor == 2) {
			t.Errorf("in %s, the host got\n%s\nwant\n%s", a.Proto, got, want)
		}
		has(t, r.received(), "?z=%7e+1&key=")
		r.wantUses("KEY_A a.test 200")
	})
}

func TestARequestGainsNothingOfTheBrokers(t *testing.T) {
	r := newRig(t)
	a := ask(r.client(r.anyHost, 1).dial("a.test"),
		"GET /? HTTP/1.1\r\nHost: a.test\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\nProxy-Authorization: x\r\nUpgrade: h2c\r\nX-Forwarded-For: me\r\n\r\n")
	if want := "GET /? HTTP/1.1\r\nHost: a.test\r\nAccept-Encoding: identity\r\nX-Forwarded-For: me\r\n\r\n"; a.text != want {
		t.Errorf("got %q, want %q", a.text, want)
	}
	r.wantUses()
}

func TestAValueGoesOnlyToItsOwnHosts(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		for target, want := range map[string]string{
			"a.test":               keyA.Value + " " + keyB.StandIn,
			"A.TEST.":              keyA.Value + " " + keyB.StandIn,
			"x.y.wild.test:8443":   keyA.Value + " " + keyB.StandIn,
			"b.test":               keyA.StandIn + " " + keyB.Value,
			"other.test":           keyA.StandIn + " " + keyB.StandIn,
			"a.test:8443":          keyA.StandIn + " " + keyB.StandIn,
			"sub.a.test":           keyA.StandIn + " " + keyB.StandIn,
			"wild.test:8443":       keyA.StandIn + " " + keyB.StandIn,
			"a.test.attacker.test": keyA.StandIn + " " + keyB.StandIn,
		} {
			a := c.get("https://"+target, "X-Keys", keyA.StandIn+" "+keyB.StandIn)
			a.want(t, 200, keyA.StandIn+" "+keyB.StandIn)
			has(t, r.received(), want)
			tunnelled := a.TLS.PeerCertificates[0].CheckSignatureFrom(r.internet.Root) == nil
			if bound := want != keyA.StandIn+" "+keyB.StandIn; tunnelled == bound {
				t.Errorf("%s: tunnelled is %v", target, tunnelled)
			}
		}
	})
}

func TestTheHostHeaderDecidesNothing(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		c.get("https://a.test", "Host", "other.test", "X-Key", keyA.StandIn).want(t, 421, "Host header")
		c.get("https://b.test", "Host", "a.test", "X-Key", keyA.StandIn).want(t, 421)
		ask(c.dial("a.test"), "GET https://other.test/ HTTP/1.1\r\nHost: a.test\r\nX-Key: "+keyA.StandIn+"\r\n\r\n").want(t, 421)
		ask(c.dial("a.test"), "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n").want(t, 400)
		if got := r.received(); got != "" {
			t.Errorf("a host got %q", got)
		}
		c.get("https://other.test", "Host", "a.test", "X-Key", keyA.StandIn).want(t, 200)
		hidesValues(t, r.received())
		r.wantUses("KEY_A a.test 421", "KEY_A a.test 421")
	})
}

func TestARedirectIsLeftToTheClient(t *testing.T) {
	r := newRig(t)
	r.routes.HandleFunc("/moved", func(w http.ResponseWriter, got *http.Request) {
		http.Redirect(w, got, "https://other.test/?"+got.URL.RawQuery, http.StatusFound)
	})
	a := r.client(r.anyHost, 1).get("https://a.test/moved?key=" + keyA.StandIn)
	a.want(t, 302)
	has(t, a.Header.Get("Location"), "https://other.test/?key="+keyA.StandIn)
	lacks(t, r.received(), "other.test")
}

func TestPlainHTTPGetsNoValueAndIsToldWhy(t *testing.T) {
	r := newRig(t)
	c := r.client(r.anyHost, 1)
	c.get("http://a.test/", "Authorization", basic(keyA.StandIn+":")).want(t, 403, "KEY_A is sent only over HTTPS")
	c.get("http://a.test:443/?key="+keyA.StandIn).want(t, 403, "https://")
	ask(c.connect("a.test:443"), "GET / HTTP/1.1\r\nHost: a.test\r\nX-Key: "+keyA.StandIn+"\r\n\r\n").want(t, 403, "only over HTTPS")
	if got := r.received(); got != "" {
		t.Errorf("a host got %q", got)
	}
	r.wantUses("KEY_A a.test:80 403", "KEY_A a.test 403")

	c.get("http://a.test/").want(t, 200)
	c.get("http://other.test/?a;b", "X-Key", keyA.StandIn, "X-Forwarded-For", "me").want(t, 200, keyA.StandIn, "?a;b", "X-Forwarded-For: me\r")
	hidesValues(t, r.received())
}

func TestAHostThatCannotProveItsNameGetsNothing(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		for _, host := range []string{testenv.UntrustedHost, testenv.ImpostorHost} {
			c.get("https://"+host, "X-Key", keyB.StandIn).want(t, 502, "the certificate of "+host+" is not trusted", "SSL_CERT_FILE")
			r.wantUses("KEY_B " + host + " 502")
		}
		if got := r.received(); got != "" {
			t.Errorf("a host got %q", got)
		}
	})
}

func TestAValueThatNoHeaderCanCarryIsRefusedByName(t *testing.T) {
	r := newRig(t)
	fromFile, twoLines := keyA, keyB
	fromFile.Value += "\n"
	twoLines.Value += "\r\nX-Injected: 1"
	r.bind(fromFile, twoLines)
	c := r.client(r.anyHost, 1)
	c.get("https://b.test", "X-Key", keyB.StandIn).want(t, 400, "X-Key cannot carry KEY_B")
	c.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200)
	has(t, r.received(), keyA.Value+"\r\n")
}

func TestOversizedHeadersAreRefusedBeforeTheirEnd(t *testing.T) {
	r := newRig(t)
	endless := "GET / HTTP/1.1\r\nHost: a.test\r\nX-Long: " + strings.Repeat("a", 2*maxHeaderBytes)
	ask(must(net.Dial("tcp", r.anyHost)), endless).want(t, 431)
	ask(r.client(r.anyHost, 1).dial("a.test"), endless).want(t, 431)

	r.routes.HandleFunc("/long", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Long", strings.Repeat("a", 8*maxHeaderBytes))
	})
	r.client(r.anyHost, 1).get("https://a.test/long").want(t, 502, "headers exceeded")
}

func TestARequestAndItsResponseStreamAtOnce(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		r.routes.HandleFunc("/duplex", func(w http.ResponseWriter, got *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			for piece := make([]byte, 4); ; flush(w, string(piece)) {
				if _, err := io.ReadFull(got.Body, piece); err != nil {
					break
				}
			}
			flush(w, got.Trailer.Get("Sum"))
		})
		body, upload := io.Pipe()
		request := c.request("POST", "https://a.test/duplex", body)
		request.Trailer = http.Header{"Sum": {"42"}}
		go fmt.Fprint(upload, "one.")
		response := c.open(request)
		wantNext(t, response.Body, "one.")
		fmt.Fprint(upload, "two.")
		wantNext(t, response.Body, "two.")
		_ = upload.Close()
		wantNext(t, response.Body, "42")
	})
}

func TestAnUploadCanBeTurnedDownBeforeItIsSent(t *testing.T) {
	r := newRig(t)
	r.routes.HandleFunc("/full", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	c := r.client(r.anyHost, 1)
	ask(c.dial("a.test"), "PUT /full HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9999999\r\n\r\n"+strings.Repeat("a", 64<<10)).want(t, 413, "too large")

	conn := c.dial("a.test")
	ask(conn, "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\n").want(t, 100)
	ask(conn, "hello").want(t, 200, "\r\n\r\nhello")
	ask(conn, "GET /again HTTP/1.1\r\nHost: a.test\r\n\r\n").want(t, 200, "/again")
}

func TestAClientThatLeavesEndsItsRequest(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		ended := make(chan bool)
		r.routes.HandleFunc("/slow", func(w http.ResponseWriter, got *http.Request) {
			flush(w, "")
			<-got.Context().Done()
			close(ended)
		})
		_ = c.open(c.request("GET", "https://a.test/slow", nil)).Body.Close()
		<-ended
	})
}
