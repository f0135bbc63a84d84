package broker

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestBatchingKeepsEveryByteInOrderThroughAClose(t *testing.T) {
	for seed := range byte(20) {
		source := rand.NewChaCha8([32]byte{seed})
		random, sent := rand.New(source), make([]byte, 1<<20)
		_, _ = source.Read(sent)
		near, far := net.Pipe()
		go func() {
			conn := newBatchingConn(near)
			for rest := sent; len(rest) > 0; {
				n, _ := conn.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(19)))])
				rest = rest[n:]
			}
			_ = conn.SetWriteDeadline(time.Now()) // as TLS does
			_ = conn.Close()
		}()
		if got, err := io.ReadAll(&readingAhead{Conn: far}); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("seed %d: got %d bytes and %v", seed, len(got), err)
		}
	}
}

func TestBatchingReportsAClientThatHasLeft(t *testing.T) {
	near, far := net.Pipe()
	_ = far.Close()
	conn := newBatchingConn(near)
	for written := 0; written <= 2*batchSize; written += bulkSize {
		if _, err := conn.Write(make([]byte, bulkSize)); err != nil {
			return
		}
	}
	t.Error("no write failed")
}

// A countingConn counts its writes.
type countingConn struct {
	net.Conn
	writes atomic.Int32
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestWhatIsWrittenTogetherLeavesInOneCallIfItFits(t *testing.T) {
	for _, size := range []int{100, chunkSize, 3 * batchSize} {
		sent := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		near, far := net.Pipe()
		counted := &countingConn{Conn: near}
		go func() {
			conn := newBatchingConn(counted)
			conn.together(func() {
				for piece := range slices.Chunk(sent, 30) {
					_, _ = conn.Write(piece)
				}
			})
			_ = conn.Close()
		}()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("got %d bytes of %d, and %v", len(got), size, err)
		}
		if writes := counted.writes.Load(); size <= chunkSize && writes != 1 {
			t.Errorf("%d bytes took %d calls", size, writes)
		}
	}
}
