package broker

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestWithoutThePasswordNothingIsServed(t *testing.T) {
	r := newRig(t)
	for _, address := range []string{r.anyHost, r.boundHosts, r.forwarder(nil)} {
		for _, user := range []*url.Userinfo{nil, url.UserPassword("envofs", ""), url.UserPassword("envofs", "guess")} {
			c := r.client(address, 1)
			c.proxy.User = user
			has(t, c.failure("https://a.test"), "needs the password")
			has(t, c.failure("https://other.test"), "needs the password")
			c.get("http://other.test").want(t, 407)
		}
	}
	if got := r.received(); got != "" {
		t.Errorf("a host got %q", got)
	}
}

func TestAContainersSocketReachesOnlyBoundHosts(t *testing.T) {
	r := newRig(t)
	c := r.client(r.boundHosts, 1)
	has(t, c.failure("https://other.test"), "no secret is bound to other.test")
	has(t, c.failure("https://a.test:22"), "no secret is bound to a.test:22")
	c.get("http://other.test").want(t, 403)
	c.get("http://a.test").want(t, 403)
	c.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200)
	got := r.received()
	has(t, got, keyA.Value)
	if strings.Count(got, "GET") != 1 {
		t.Errorf("the hosts got %q", got)
	}

	r.bind(keyB)
	c.get("https://a.test").want(t, 403, "no secret is bound") // on the connection that was kept
}

func TestARefreshReachesTheNextRequestOfAKeptConnection(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, r *rig, c *client) {
		r.routes.HandleFunc("/log", func(w http.ResponseWriter, _ *http.Request) { flush(w, "once "+keyA.Value) })
		c.get("https://a.test", "X-Key", keyA.StandIn)
		has(t, r.received(), keyA.Value)

		rotated := keyA
		rotated.Value = "sk_live_rotatedH6gT0pYw4"
		r.bind(rotated, Binding{Name: keyA.Name, StandIn: keyA.StandIn, Value: keyA.Value})
		c.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200, keyA.StandIn)
		has(t, r.received(), rotated.Value)
		c.get("https://a.test/log").want(t, 200, "once "+keyA.StandIn)

		r.bind()
		c.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200)
		has(t, r.received(), keyA.StandIn)
	})
}

func TestAResponseIsScrubbedAfterItsRulesHaveGone(t *testing.T) {
	r := newRig(t)
	proceed := make(chan bool)
	r.routes.HandleFunc("/late", func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "")
		<-proceed
		flush(w, keyA.Value+".")
	})
	c := r.client(r.anyHost, 1)
	response := c.open(c.request("GET", "https://a.test/late", nil))
	r.bind()
	for range 3 {
		runtime.GC()
	}
	close(proceed)
	wantNext(t, response.Body, keyA.StandIn+".")
}

func TestANewlyBoundHostReachesTheNextCommandAndBreaksNoRunningOne(t *testing.T) {
	r := newRig(t)
	running, contained := r.client(r.anyHost, 1), r.client(r.boundHosts, 1)
	keyC := Binding{"KEY_C", "standInForC", "valueOfC-9f8e7d6c", hosts("c.test")}
	r.bind(keyA, keyC)

	running.get("https://c.test", "X-Key", keyC.StandIn).want(t, 200)
	lacks(t, r.received(), keyC.Value)
	has(t, contained.failure("https://c.test"), "bound after this command started")
	running.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200)
	r.client(r.anyHost, 1).get("https://c.test", "X-Key", keyC.StandIn).want(t, 200)
	has(t, r.received(), keyA.Value, keyC.Value)
}

func TestManyClientsGetOnlyTheirOwnAnswersThroughRotations(t *testing.T) {
	r := newRig(t)
	var clients sync.WaitGroup
	for i := range 8 {
		c := r.client(r.anyHost, 1+i%2)
		clients.Go(func() {
			for range 40 {
				credentials := basic(fmt.Sprint(i, ":", keyB.StandIn))
				a := c.get("https://b.test", "Authorization", credentials, "X-Key", keyB.StandIn)
				a.want(t, 200, credentials+"\r", "X-Key: "+keyB.StandIn+"\r")
			}
		})
	}
	for n := range 40 {
		rotated := keyB
		rotated.Value += fmt.Sprint(100 + n)
		r.bind(rotated)
	}
	clients.Wait()
}

// serveLoopback answers each connection on a port of its own.
func serveLoopback(t *testing.T, serve func(net.Conn)) string {
	return listen(t, func(l net.Listener) error {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return nil
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	})
}

func TestATunnelCarriesAnyProtocol(t *testing.T) {
	r := newRig(t)
	address := serveLoopback(t, func(conn net.Conn) {
		fmt.Fprint(conn, "the server speaks first.")
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	conn := must(net.Dial("tcp", r.anyHost))
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: x\r\nProxy-Authorization: %s\r\n\r\nearly.", address, basic(":"+r.authority().Password))
	wantNext(t, conn, "HTTP/1.1 200 OK\r\n\r\nthe server speaks first.")
	sent := strings.Repeat(keyA.StandIn, 10_000)
	fmt.Fprint(conn, sent)
	closeWrite(conn)
	wantNext(t, conn, "early."+sent)
}

func TestATunnelThatCannotBeMadeSaysWhy(t *testing.T) {
	r := newRig(t)
	c := r.client(r.anyHost, 1)
	got := c.failure("https://other.invalid")
	has(t, got, "cannot reach other.invalid", "your proxy 127.0.0.1", "403")
	lacks(t, got, "badge")
	request := "CONNECT *.wild.test:8443 HTTP/1.1\r\nHost: x\r\nProxy-Authorization: " + basic(":"+r.authority().Password) + "\r\n\r\n"
	ask(must(net.Dial("tcp", r.anyHost)), request).want(t, 400, "no valid host")
}

func TestTheUsersProxyMayBeSOCKS(t *testing.T) {
	r := newRig(t)
	const greeting, request = "\x05\x01\x00", "\x05\x01\x00\x03\x0aother.test\x01\xbb"
	r.config.Env = []string{"all_proxy=socks5h://" + serveLoopback(t, func(conn net.Conn) {
		got := make([]byte, len(greeting+request))
		_, _ = io.ReadFull(conn, got[:len(greeting)])
		fmt.Fprint(conn, "\x05\x00")
		_, _ = io.ReadFull(conn, got[len(greeting):])
		fmt.Fprintf(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s", got)
	})}
	r.bind(keyA)
	wantNext(t, r.client(r.anyHost, 1).connect("other.test:443"), greeting+request)
}

func TestCloseEndsEveryConnection(t *testing.T) {
	r := newRig(t)
	c := r.client(r.anyHost, 1)
	tunnel, decrypted, silent := c.dial("other.test"), c.dial("a.test"), c.connect("a.test:443")
	ask(tunnel, "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n").want(t, 200)
	ask(decrypted, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n").want(t, 200)
	r.broker.Close()
	for _, conn := range []net.Conn{tunnel, decrypted, silent} {
		if _, err := conn.Read(make([]byte, 1)); err == nil || strings.Contains(err.Error(), "timeout") {
			t.Errorf("got %v", err)
		}
	}
}

// forwarder starts one for a container with these variables.
func (r *rig) forwarder(env []string) string {
	return listen(r.t, Forwarder{
		Passwords: []string{r.authority().Password}, Bound: r.authority().Hosts.Match, Env: env,
		Dial: func() (net.Conn, error) { return net.Dial("tcp", r.boundHosts) },
	}.Serve)
}

func TestAForwarderKeepsAContainersOwnNetworkAndAddsOnlyBoundHosts(t *testing.T) {
	r := newRig(t)
	connected := r.client(r.forwarder(r.internet.Env()), 2)
	cutOff := r.client(r.forwarder([]string{"ALL_PROXY=http://" + serveLoopback(t, func(net.Conn) {})}), 1)
	for _, c := range []*client{connected, cutOff} {
		c.get("https://a.test", "X-Key", keyA.StandIn).want(t, 200, keyA.StandIn)
		has(t, r.received(), keyA.Value)
		c.get("http://a.test").want(t, 403, "only over HTTPS")
	}
	connected.get("https://other.test").want(t, 200)
	connected.get("http://other.test").want(t, 200)
	has(t, cutOff.failure("https://other.test"), "cannot reach other.test")

	r.bind(keyA)
	connected.get("https://b.test").want(t, 200)
	has(t, cutOff.failure("https://b.test"), "envofs: no secret is bound to b.test")
}

func TestAForwarderSaysWhyTheBrokerIsGone(t *testing.T) {
	r := newRig(t)
	address := listen(t, Forwarder{
		Passwords: []string{r.authority().Password}, Bound: r.authority().Hosts.Match,
		Dial: func() (net.Conn, error) { return nil, errors.New("the mount is down\r\nX: y") },
	}.Serve)
	has(t, r.client(address, 1).failure("https://a.test"), `envofs: the mount is down\r\nX: y`)
}

// A model may think for minutes before its first byte, and a test cannot wait that long.
func TestNothingTimesAnAnswer(t *testing.T) {
	u, server := newUpstream(nil), newServer(t.Context(), nil)
	if u.http1.ResponseHeaderTimeout+u.http2.ResponseHeaderTimeout+u.plain.ResponseHeaderTimeout+server.ReadTimeout+server.WriteTimeout != 0 {
		t.Error("there is a timeout")
	}
}
