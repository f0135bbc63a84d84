package integration

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// The pack of withBoundKey has BOUND_KEY, with boundValue, for boundHost.
const (
	boundRef   = "acme/bound"
	boundHost  = "api.bound.test"
	boundValue = "sk_live_Zq8vN3xT1bK7mW5cR9yH2dFj"
)

// madeUpHosts play every host below .test, and remember each request.
//
//	/check          prints "accepted" if the request has boundValue anywhere but in its body, and is a 401 otherwise
//	/echo           prints the request
//	/echo/gzip      the same, compressed whatever the client accepts
//	/echo/split     the same, in chunks of five bytes
//	/redirect?to=U  redirects to U
type madeUpHosts struct {
	*testenv.Internet
	// Routes takes more handlers.
	Routes *http.ServeMux

	mu   sync.Mutex
	seen []seenRequest
}

// A seenRequest has a request as it arrived, with its Basic credentials decoded.
type seenRequest struct{ Host, Text string }

func newMadeUpHosts(t testing.TB) *madeUpHosts {
	h := &madeUpHosts{Routes: http.NewServeMux()}
	h.Internet = testenv.NewInternet(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text := requestText(r, true)
		h.mu.Lock()
		h.seen = append(h.seen, seenRequest{r.Host, text})
		h.mu.Unlock()
		h.Routes.ServeHTTP(w, r)
	}))
	h.Routes.HandleFunc("/check", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(requestText(r, false), boundValue) {
			fmt.Fprintln(w, "accepted")
		} else {
			http.Error(w, "wrong key", http.StatusUnauthorized)
		}
	})
	h.Routes.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, requestText(r, true)) })
	h.Routes.HandleFunc("/echo/gzip", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		_, _ = io.WriteString(compressed, requestText(r, true))
	})
	h.Routes.HandleFunc("/echo/split", func(w http.ResponseWriter, r *http.Request) {
		for chunk := range slices.Chunk([]byte(requestText(r, true)), 5) {
			_, _ = w.Write(chunk)
			_ = http.NewResponseController(w).Flush()
		}
	})
	h.Routes.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
	})
	return h
}

func requestText(r *http.Request, withBody bool) string {
	head, _ := httputil.DumpRequest(r, false)
	if name, password, ok := r.BasicAuth(); ok {
		head = fmt.Appendf(head, "basic %s:%s\n", name, password)
	}
	if !withBody {
		return string(head)
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(head) + string(body)
}

// seenBy returns all that a host has been sent.
func (h *madeUpHosts) seenBy(host string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all strings.Builder
	for _, request := range h.seen {
		if request.Host == host {
			all.WriteString(request.Text)
		}
	}
	return all.String()
}

// withBoundKey makes the pack boundRef, and returns the user with a way to the hosts.
// The flags are for pack.
func (u *user) withBoundKey(hosts *madeUpHosts, flags ...string) *user {
	u.t.Helper()
	u.with("BOUND_KEY=" + boundValue).envofs(append([]string{"pack", boundRef, "--set", "BOUND_KEY", "--bind", "BOUND_KEY=" + boundHost}, flags...)...).ok()
	return u.with(hosts.Env()...)
}
