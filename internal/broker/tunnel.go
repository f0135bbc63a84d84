package broker

import (
	"bufio"
	"context"
	"io"
	"net"
	"strconv"
	"sync"

	"github.com/envofs/envofs/pack"
)

func addressOf(host pack.Host) string { return net.JoinHostPort(host.Name, strconv.Itoa(host.Port)) }

// tunnel connects to host, and returns the function that joins a client to it for no longer than life.
func (u *upstream) tunnel(ctx, life context.Context, host pack.Host) (func(net.Conn), *refusal) {
	server, err := u.dial(ctx, addressOf(host))
	if err != nil {
		return nil, unreachable(host, err)
	}
	return func(client net.Conn) { join(life, client, server) }, nil
}

// join copies both ways until both have ended, or one fails.
func join(life context.Context, client, server net.Conn) {
	underWay.Add(1)
	defer underWay.Add(-1)
	closeBoth := func() {
		_ = client.Close()
		_ = server.Close()
	}
	defer closeBoth()
	stop := context.AfterFunc(life, closeBoth)
	defer stop()
	oneWay := func(dst, src net.Conn) {
		if pump(dst, src) != nil || !closeWrite(dst) {
			closeBoth()
		}
	}
	var upload sync.WaitGroup
	upload.Go(func() { oneWay(server, client) })
	oneWay(client, server)
	upload.Wait()
}

// closeWrite tells the other end that nothing more will come, if conn can.
func closeWrite(conn net.Conn) (done bool) {
	if replaying, ok := conn.(*replayingConn); ok {
		conn = replaying.Conn
	}
	half, ok := conn.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}

const (
	idleBufferSize = 2 << 10
	busyBufferSize = 64 << 10
)

var (
	idleBuffers = sync.Pool{New: func() any { return new([idleBufferSize]byte) }}
	busyBuffers = sync.Pool{New: func() any { return new([busyBufferSize]byte) }}
)

// pump is io.Copy for streams that are mostly idle. It has a large buffer only
// while data flows, and never the kernel's pipes, which cost four descriptors a tunnel.
func pump(dst io.Writer, src io.Reader) error {
	idle := idleBuffers.Get().(*[idleBufferSize]byte)
	defer idleBuffers.Put(idle)
	for {
		err := pumpWhile(dst, src, idle[:], func(n int) bool { return n < len(idle) })
		if err == nil {
			busy := busyBuffers.Get().(*[busyBufferSize]byte)
			err = pumpWhile(dst, src, busy[:], func(n int) bool { return n >= len(idle) })
			busyBuffers.Put(busy)
		}
		if err == io.EOF { //nolint:errorlint // a reader returns it bare, and a wrapped one is a failure
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// pumpWhile copies for as long as buffer suits the number of bytes that a read gives.
func pumpWhile(dst io.Writer, src io.Reader, buffer []byte, suits func(n int) bool) error {
	for {
		n, err := src.Read(buffer)
		noteRead(n)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil || !suits(n) {
			return err
		}
	}
}

// withUnread returns conn, with what r has read ahead of it put back.
func withUnread(conn net.Conn, r *bufio.Reader) net.Conn {
	if r.Buffered() == 0 {
		return conn
	}
	unread := make([]byte, r.Buffered())
	_, _ = r.Read(unread) // it comes from the buffer
	return &replayingConn{conn, unread}
}

type replayingConn struct {
	net.Conn
	unread []byte
}

func (c *replayingConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
