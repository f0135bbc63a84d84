package broker

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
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
