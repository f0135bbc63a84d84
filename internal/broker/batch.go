package broker

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// crypto/tls makes a system call for each record of 16 KiB, and those calls
// cost a download more than all its cryptography. The two types here go below
// TLS and make fewer. Neither delays a byte.

const (
	batchSize = 512 << 10
	// mostBatches bounds the memory of all connections. Beyond it they go unbatched.
	mostBatches = 24
)

type batch [batchSize]byte

var (
	batches     = sync.Pool{New: func() any { return new(batch) }}
	batchesHeld atomic.Int32
)

// takeBatch returns nil if too many are in use.
func takeBatch() *batch {
	if batchesHeld.Add(1) > mostBatches {
		batchesHeld.Add(-1)
		return nil
	}
	return batches.Get().(*batch)
}

func (b *batch) release() {
	batches.Put(b)
	batchesHeld.Add(-1)
}

// A readingAhead takes all that has arrived, once its reader has fallen behind.
type readingAhead struct {
	net.Conn
	mu     sync.Mutex
	behind bool
	batch  *batch
	unread []byte // of batch
}

func (c *readingAhead) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch == nil && c.behind {
		if c.batch = takeBatch(); c.batch != nil {
			n, err := c.Conn.Read(c.batch[:])
			c.unread, c.behind = c.batch[:n], n >= len(p)
			if n == 0 {
				c.drop()
				return 0, err
			}
		}
	}
	if c.batch == nil {
		n, err := c.Conn.Read(p)
		c.behind = n == len(p) && n >= bulkSize
		return n, err
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.drop()
	}
	return n, nil
}

func (c *readingAhead) drop() {
	if c.batch != nil {
		c.batch.release()
	}
	c.batch, c.unread = nil, nil
}

func (c *readingAhead) Close() error {
	err := c.Conn.Close() // which ends a Read
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
	return err
}

// A batchingConn hands bulk writes to a goroutine. Whatever is written while
// that one is busy, or waits for its turn, goes out in its next call.
type batchingConn struct {
	net.Conn
	mu      sync.Mutex
	changed sync.Cond
	// queue is in a batch, and is nil unless something waits to be sent.
	queue []byte
	// kept is that batch, until a goroutine has taken on the sending.
	kept *batch
	err  error
}

func newBatchingConn(conn net.Conn) *batchingConn {
	c := &batchingConn{Conn: conn}
	c.changed.L = &c.mu
	return c
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	for c.queue != nil && len(p) > cap(c.queue)-len(c.queue) {
		c.handOver()
		c.changed.Wait()
	}
	if c.queue == nil && len(p) >= bulkSize && len(p) <= batchSize/2 {
		c.startQueue()
		c.handOver()
	}
	if c.queue != nil {
		c.queue = append(c.queue, p...)
		c.mu.Unlock()
		return len(p), nil
	}
	err := c.err
	c.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// together sends all that write writes in one call, and from this goroutine, since waking
// another costs as much as the call. So write must not wait for an answer from the other end.
func (c *batchingConn) together(write func()) {
	c.mu.Lock()
	if c.queue == nil {
		c.startQueue()
	}
	c.mu.Unlock()
	write()
	c.mu.Lock()
	b := c.kept
	c.kept = nil
	c.mu.Unlock()
	if b != nil {
		c.send(b)
	}
}

func (c *batchingConn) startQueue() {
	if c.err != nil {
		return
	}
	if c.kept = takeBatch(); c.kept != nil {
		c.queue = c.kept[: 0 : batchSize/2]
	}
}

func (c *batchingConn) handOver() {
	if c.kept != nil {
		go c.send(c.kept)
		c.kept = nil
	}
}

// send writes one half of b while the other fills, until there is nothing more.
func (c *batchingConn) send(b *batch) {
	defer b.release()
	c.mu.Lock()
	defer c.mu.Unlock()
	for spare := b[batchSize/2:]; len(c.queue) > 0 && c.err == nil; {
		full := c.queue
		c.queue, spare = spare[:0], full
		c.changed.Broadcast()
		c.mu.Unlock()
		_, err := c.Conn.Write(full)
		c.mu.Lock()
		c.err = err
	}
	c.queue = nil
	c.changed.Broadcast()
}

// SetWriteDeadline does nothing. TLS ends by setting one in the past, which would lose the queue.
func (c *batchingConn) SetWriteDeadline(time.Time) error { return nil }

// Close returns at once. The connection lasts until the queue has been sent.
func (c *batchingConn) Close() error {
	_ = c.SetReadDeadline(time.Now())
	_ = c.Conn.SetWriteDeadline(time.Now().Add(connectTimeout))
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for c.queue != nil {
			c.changed.Wait()
		}
		_ = c.Conn.Close()
	}()
	return nil
}
