package integration

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// The part of boundValue that its stand-in lacks.
var boundRandom = strings.TrimPrefix(boundValue, "sk_live_")

// runBound runs a command with the pack. Masking is off, so that it cannot hide what the broker let through.
func (u *user) runBound(argv ...string) result {
	u.t.Helper()
	return u.envofs(append([]string{"run", boundRef, "--no-mask", "--"}, argv...)...)
}

func wantNoValueAt(t *testing.T, hosts *madeUpHosts, host string) {
	t.Helper()
	if seen := hosts.seenBy(host); !boundStandIn.MatchString(seen) || strings.Contains(seen, boundRandom) {
		t.Errorf("want the stand-in alone at %s, which got:\n%s", host, seen)
	}
}

func TestOrdinaryClientsReachABoundHostAndNeverSeeTheValue(t *testing.T) {
	t.Parallel()
	curl := func(version string) func(*user) []string {
		return func(*user) []string {
			return []string{"sh", "-c", `curl -sSL --compressed ` + version + ` -H "X-Key: $BOUND_KEY" "$0"`}
		}
	}
	// Each prints the URL that follows, with BOUND_KEY in a header, and follows redirects.
	for name, client := range map[string]func(*user) []string{
		"curl":          curl("--http1.1"),
		"curl in HTTP2": curl("--http2"),
		"Node": func(u *user) []string {
			return []string{testenv.Program(u.t, "node"), "--no-warnings", "-e",
				`fetch(process.argv[1], {headers: {"X-Key": process.env.BOUND_KEY}}).then(r => r.text()).then(text => process.stdout.write(text))`}
		},
		"Python": func(u *user) []string {
			return []string{testenv.Program(u.t, "python3"), "-c", `import os, sys, urllib.request as u
sys.stdout.buffer.write(u.urlopen(u.Request(sys.argv[1], headers={"X-Key": os.environ["BOUND_KEY"]})).read())`}
		},
		"Go": func(u *user) []string {
			build := exec.Command("go", "build", "-o", u.Root+"/get", "testdata/get/main.go")
			build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
			must(u.t, build.Run())
			return []string{u.Root + "/get"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, hosts := newBinder(t)
			argv := client(u)
			get := func(target string) result {
				return u.runBound(append(argv, "https://"+target)...).ok().hides(boundRandom)
			}
			get(boundHost + "/check").prints(accepted)
			for _, path := range []string{"/echo/gzip", "/echo/split"} {
				get(boundHost + path).says("X-Key: sk_live_envofsStandIn")
			}
			get(boundHost + "/redirect?to=https://other.test/echo").says("other.test")
			wantNoValueAt(t, hosts, "other.test")
		})
	}
}

func TestOnlyHeadersAndTheQueryOfABoundHostGetTheValue(t *testing.T) {
	t.Parallel()
	hosts := newMadeUpHosts(t)
	u := newUser(t).withBoundKey(hosts, "--bind", "BOUND_KEY="+testenv.UntrustedHost)
	shell := u.startShell("envofs", "run", boundRef, "--no-mask", "--")
	curl := func(arguments string) result { return shell.sh("curl -sS " + arguments).ok().hides(boundRandom) }
	const header = `-H "X-Key: $BOUND_KEY" `

	curl(`-d "key=$BOUND_KEY" https://` + boundHost + "/echo").says("key=sk_live_envofsStandIn")
	curl(header + `-H "Host: ` + boundHost + `" https://other.test/check`).prints("wrong key\n")
	wantNoValueAt(t, hosts, boundHost)
	curl(header+`-H "Host: forged.test" https://`+boundHost+"/check").says("envofs:", "Host header")
	curl(header + "http://" + boundHost + "/check").says("BOUND_KEY is sent only over HTTPS")
	curl(header + "https://" + testenv.UntrustedHost + "/check").says("is not trusted")
	if seen := hosts.seenBy("forged.test") + hosts.seenBy(testenv.UntrustedHost); seen != "" {
		t.Errorf("a request got through:\n%s", seen)
	}
	wantNoValueAt(t, hosts, boundHost)

	curl(`-u "$BOUND_KEY:" https://` + boundHost + "/check").prints(accepted)
	curl(`"https://` + boundHost + `/check?key=$BOUND_KEY"`).prints(accepted)
	curl(`-u "me:$BOUND_KEY" https://` + boundHost + "/echo").says("basic me:sk_live_envofsStandIn")
}

func TestAnotherLocalUserCannotUseTheBroker(t *testing.T) {
	t.Parallel()
	needRealRoot(t)
	u, hosts := newBinder(t)
	shell := u.startShell("envofs", "run", boundRef, "--no-mask", "--")
	known := strings.Fields(shell.sh(`echo "$HTTPS_PROXY" "$BOUND_KEY"`).ok().Stdout)
	proxy, err := url.Parse(known[0])
	must(t, err)

	// The port is no secret, and the stand-in may have been printed.
	other := u.as(ordinaryUID).with("https_proxy=http://"+proxy.Host, "BOUND_KEY="+known[1])
	other.sh(callBound + " --insecure").exits(56).says("407")
	other.sh("curl -sS https://other.test/echo").exits(56).says("407")
	if seen := hosts.seenBy(boundHost) + hosts.seenBy("other.test"); seen != "" {
		t.Errorf("a request got through:\n%s", seen)
	}
	shell.sh(callBound).ok().prints(accepted)
}

func TestGitClonesAndPushesWithABoundToken(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	backend := &cgi.Handler{
		Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + u.Root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me", "HOME=" + u.Home},
	}
	hosts.Routes.HandleFunc("/git/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != boundValue {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	u.run("git", "init", "-q", "--bare", "-b", "main", u.Root+"/remote.git").ok()
	u.runBound("sh", "-ec", `
		url=https://x-access-token:$BOUND_KEY@`+boundHost+`/git/remote.git
		git init -q -b main first
		cd first
		head -c 300000 /dev/urandom > file
		git add file
		git commit -qm one
		git push -q "$url" main
		git clone -q "$url" ../second
		cmp file ../second/file`).ok()
	u.run("cat", "second/.git/config").ok().says("envofsStandIn").hides(boundRandom)
	u.runBound("sh", "-c", `git ls-remote https://me:$BOUND_KEY@other.test/git/remote.git`).exits(128).says("Authentication failed")
	wantNoValueAt(t, hosts, "other.test")
}

func TestNodesWebSocketReachesABoundHost(t *testing.T) {
	t.Parallel()
	u, hosts := newBinder(t)
	hosts.Routes.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n",
			base64.StdEncoding.EncodeToString(accept[:]))
		_, _ = buffered.ReadByte() // of the client's greeting
		key := r.URL.Query().Get("key")
		fmt.Fprintf(conn, "\x01\x0c%s\x80%c%s", key[:12], len(key)-12, key[12:]) // one message in two frames
		_, _ = buffered.WriteTo(io.Discard)
	})
	u.runBound(testenv.Program(t, "node"), "--no-warnings", "-e", `
		const socket = new WebSocket("wss://`+boundHost+`/socket?key=" + process.env.BOUND_KEY)
		socket.onopen = () => socket.send("hello")
		socket.onmessage = event => { console.log(event.data === process.env.BOUND_KEY); process.exit() }`).ok().prints("true\n")
	if !strings.Contains(hosts.seenBy(boundHost), boundValue) {
		t.Errorf("the host got:\n%s", hosts.seenBy(boundHost))
	}
}
