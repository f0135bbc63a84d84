package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// hangsUpAfter returns how long the other end keeps a connection on which nothing more is said.
func hangsUpAfter(conn net.Conn) time.Duration {
	start := time.Now()
	_ = conn.SetReadDeadline(start.Add(24 * time.Hour))
	_, _ = io.Copy(io.Discard, conn)
	return time.Since(start).Round(time.Second)
}

func TestOnlyASilentClientIsHungUpOn(t *testing.T) {
	const thinking = 3 * time.Hour
	for name, c := range map[string]struct {
		says     string
		answered bool
		want     time.Duration
	}{
		"nothing":          {"", false, connectTimeout},
		"half of a header": {"GET / HTTP/1.1\r\nHo", false, connectTimeout},
		"one request":      {"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", true, idleTimeout},
	} {
		synctest.Test(t, func(t *testing.T) { // whose clock moves only while all wait
			listener := newHandover(nil)
			server := newServer(t.Context(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(thinking) }))
			go func() { _ = serveUntil(t.Context(), server, listener) }()
			client, accepted := net.Pipe()
			listener.give(accepted)
			if c.says != "" {
				_, _ = io.WriteString(client, c.says)
			}
			if c.answered {
				if _, err := http.ReadResponse(bufio.NewReader(client), nil); err != nil {
					t.Fatalf("a slow answer was cut off: %v", err)
				}
			}
			if got := hangsUpAfter(client); got != c.want {
				t.Errorf("a client that says %s is kept for %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestAClientThatNeverStartsTLSIsHungUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, accepted := net.Pipe()
		g := &gate{life: context.Background()}
		go g.decrypt(newSession(accepted, keyA.Hosts[0], AnyHost), &tls.Config{})
		if got := hangsUpAfter(client); got != connectTimeout {
			t.Errorf("it is kept for %v", got)
		}
	})
}

func TestABrokersProcessHoldsALimitedNumberOfConnections(t *testing.T) {
	var before, after syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before); err != nil || before.Cur <= mostDescriptors {
		t.Skip("this process may not open more than a broker may")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before) }()
	TuneProcess()
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &after); err != nil || after.Cur != mostDescriptors {
		t.Errorf("the limit is %d: %v", after.Cur, err)
	}
}
