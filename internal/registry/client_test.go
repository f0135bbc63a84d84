package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

const token = "envo_CANARY"

var (
	ref      = pack.Ref{Project: "acme", Environment: "prod"}
	otherRef = pack.Ref{Project: "acme", Environment: "dev"}
)

// serve returns a client of a loopback server, and a count of its requests.
func serve(t *testing.T, handler http.HandlerFunc) (*Client, *atomic.Int32) {
	t.Helper()
	testenv.Home(t)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	c, err := New(Settings{URL: server.URL + "/api/", Token: token})
	if err != nil {
		t.Fatal(err)
	}
	c.patient.tries = 2
	return c, &requests
}

func push(ctx context.Context, c *Client) (int, error) {
	return c.Push(ctx, ref, strings.NewReader("bundle"), 6)
}

func writeConfig(t *testing.T, text string) {
	t.Helper()
	if err := os.MkdirAll(disk.EnvoDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(disk.EnvoDir(), "config.json"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestSettingsComeFromFlagThenEnvironmentThenFile(t *testing.T) {
	testenv.Home(t)
	check := func(flag, url, token string, configured bool) {
		t.Helper()
		s, ok, err := Resolve(flag)
		if err != nil || s.URL != url || s.Token != token || ok != configured {
			t.Errorf("got %s, %q, %v, %v; want %s, %q, %v", s, s.Token, ok, err, url, token, configured)
		}
	}
	check("", hostedURL, "", false)
	writeConfig(t, `{"token": "file"}`)
	check("", hostedURL, "file", true)
	writeConfig(t, `{"registry": "https://file.test", "token": "file", "other": 1}`)
	check("", "https://file.test", "file", true)
	t.Setenv("ENVO_REGISTRY", "https://env.test")
	check("", "https://env.test", "file", true)
	t.Setenv("ENVO_TOKEN", "env\n")
	check("https://flag.test", "https://flag.test", "env", true)
}

func TestMalformedConfigIsNamedAndNotQuoted(t *testing.T) {
	testenv.Home(t)
	writeConfig(t, `{"token": CANARY}`)
	_, _, err := Resolve("")
	if err == nil || !strings.Contains(err.Error(), "config.json") || strings.Contains(err.Error(), "'C'") {
		t.Errorf("got %v", err)
	}
}

func TestTokenMarshalsButNeverPrints(t *testing.T) {
	s := Settings{URL: "https://registry.test", Token: token, AllowHTTP: true}
	c, _ := New(s)
	if text := fmt.Sprintf("%v %+v %#v %s %v %+v", s, s, s, &s, struct{ S Settings }{s}, c); strings.Contains(text, token) {
		t.Errorf("printed %s", text)
	}
	var back Settings
	text, _ := json.Marshal(s)
	if err := json.Unmarshal(text, &back); err != nil || back != s {
		t.Errorf("the settings did not survive JSON: %v", err)
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	for _, test := range []struct {
		Settings
		ok bool
	}{
		{Settings{URL: "https://registry.test/api"}, true},
		{Settings{URL: "http://localhost:1"}, true},
		{Settings{URL: "http://127.0.0.2:1"}, true},
		{Settings{URL: "http://[::1]:1"}, true},
		{Settings{URL: "http://registry.test", AllowHTTP: true}, true},
		{Settings{URL: "http://registry.test"}, false},
		{Settings{URL: "http://127.0.0.1.registry.test"}, false},
		{Settings{URL: "registry.test"}, false},
		{Settings{URL: "https://me:CANARY@registry.test"}, false},
		{Settings{URL: "https://registry.test?token=CANARY"}, false},
		{Settings{URL: "https://registry.test", Token: "CANARY\nX: y"}, false},
	} {
		_, err := New(test.Settings)
		if (err == nil) != test.ok || err != nil && (strings.Contains(err.Error(), "CANARY") || message.HintOf(err) == "") {
			t.Errorf("%s: got %v", test.URL, err)
		}
	}
}

func TestWhoamiSendsTheTokenBelowThePathPrefix(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/whoami" || r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"kind": "token", "name": "ci", "scope": "pull"}`)
	})
	if who, err := c.Whoami(t.Context()); err != nil || who != (Identity{Kind: "token", Name: "ci", Scope: "pull"}) {
		t.Errorf("got %+v, %v", who, err)
	}
}

func TestEveryCallSurvivesABrokenRegistry(t *testing.T) {
	endless := func(chunk int, pause time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, `{"data":"`)
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, strings.Repeat("A", chunk))
				_ = http.NewResponseController(w).Flush()
				time.Sleep(pause)
			}
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    error
	}{
		"stalls before the headers": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, ErrUnreachable},
		"stalls in the body": {func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, `{"data":"`+strings.Repeat("A", 9000))
			<-r.Context().Done()
		}, ErrUnreachable},
		"truncates": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9000")
			_, _ = io.WriteString(w, `{"data":"`+strings.Repeat("A", 100))
		}, ErrUnreachable},
		"truncates chunks": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"data":"`+strings.Repeat("A", 9000))
			panic(http.ErrAbortHandler)
		}, ErrUnreachable},
		"returns HTML":    {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "\n<html>Log in") }, ErrUnreachable},
		"returns nothing": {func(http.ResponseWriter, *http.Request) {}, ErrUnreachable},
		"returns 304":     {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) }, ErrUnreachable},
		"trickles":        {endless(1, 5*time.Millisecond), ErrUnreachable},
		"floods":          {endless(64<<10, 0), ErrTooLarge},
		"announces too much": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9000000000")
		}, ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				test.handler(w, r)
			})
			c.maxSize, c.patient.tries = 1<<20, 1
			if errors.Is(test.want, ErrUnreachable) {
				c.patient.silence = 50 * time.Millisecond
			}
			if _, err := c.Open(t.Context(), ref); !errors.Is(err, test.want) {
				t.Errorf("Open: got %v, want %v", err, test.want)
			}
			if files := cacheFiles(t); len(files) > 0 {
				t.Errorf("left %v", files)
			}
			if _, err := c.Whoami(t.Context()); !errors.Is(err, ErrUnreachable) {
				t.Errorf("Whoami: got %v", err)
			}
			if _, err := push(t.Context(), c); err == nil {
				t.Error("Push succeeded")
			}
		})
	}
}

func TestServerTextIsShortAndInertAndLacksTheToken(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad \x1b[2J\n"+r.Header.Get("Authorization")+strings.Repeat("x", 1<<20), http.StatusForbidden)
	})
	_, err := c.Open(t.Context(), ref)
	if text := fmt.Sprint(err); !errors.Is(err, ErrRefused) || !strings.Contains(text, "bad") ||
		len(text) > 400 || strings.ContainsAny(text, "\x1b\n") || strings.Contains(text, token) {
		t.Errorf("got %q", text)
	}
}

func TestRetryWaitsAsLongAsTheServerAsks(t *testing.T) {
	var asked atomic.Pointer[time.Time]
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if now := time.Now(); asked.CompareAndSwap(nil, &now) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if body, _ := io.ReadAll(r.Body); string(body) != "bundle" || time.Since(*asked.Load()) < time.Second {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, `{"ref": "acme/prod", "version": 7}`)
	})
	if version, err := push(t.Context(), c); version != 7 || err != nil {
		t.Errorf("got %d, %v", version, err)
	}
}

func TestALongRetryAfterEndsTheCall(t *testing.T) {
	for _, wait := range []string{"600", "99999999999999999999", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		c, requests := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		if _, err := c.Open(t.Context(), ref); !errors.Is(err, ErrUnreachable) || requests.Load() != 1 {
			t.Errorf("%s: got %v after %d requests", wait, err, requests.Load())
		}
	}
}

func TestAPushThatMayHaveBeenStoredIsNotRepeated(t *testing.T) {
	for name, end := range map[string]func(http.ResponseWriter){
		"502":     func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"hang-up": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		c, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			end(w)
		})
		if _, err := push(t.Context(), c); !strings.Contains(fmt.Sprint(err), "may or may not") || requests.Load() != 1 {
			t.Errorf("%s: got %v after %d requests", name, err, requests.Load())
		}
	}
}

func TestTokenFollowsARedirectOnlyWithinTheRegistry(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "{%s}", r.Header.Get("Authorization"))
	}
	otherPort := httptest.NewServer(http.HandlerFunc(echo))
	defer otherPort.Close()
	for target, want := range map[string]string{"/moved": "{Bearer " + token + "}", otherPort.URL: "{}"} {
		c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				echo(w, r)
				return
			}
			http.Redirect(w, r, target, http.StatusFound)
		})
		if got, _ := open(t, c); got != want {
			t.Errorf("%s received %s", target, got)
		}
		if _, err := push(t.Context(), c); !strings.Contains(fmt.Sprint(err), "drop the bundle") {
			t.Errorf("a push that became a GET: %v", err)
		}
	}
}

func TestRedirectFromTLSToPlainHTTPIsRefused(t *testing.T) {
	plain, requests := serve(t, func(http.ResponseWriter, *http.Request) {})
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL(), http.StatusTemporaryRedirect))
	defer secure.Close()
	c, _ := New(Settings{URL: secure.URL, Token: token})
	c.http.Transport = secure.Client().Transport
	if _, err := c.Open(t.Context(), ref); !strings.Contains(fmt.Sprint(err), "plain HTTP") || requests.Load() != 0 {
		t.Errorf("got %v after %d plain requests", err, requests.Load())
	}
}

func TestRefusedPushSendsNoBodyAndGivesTheReason(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		_ = http.NewResponseController(w).Flush()
	})
	var sent atomic.Int64
	c.Progress = func(done, _ int64) { sent.Store(done) }
	bundle := make([]byte, 64<<20)
	for range 20 {
		if _, err := c.Push(t.Context(), ref, bytes.NewReader(bundle), int64(len(bundle))); !errors.Is(err, ErrTooLarge) || sent.Load() > 0 {
			t.Fatalf("got %v after sending %d bytes", err, sent.Load())
		}
	}
}
