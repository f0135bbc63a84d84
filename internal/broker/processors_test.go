package broker

import (
	"bytes"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestBulkTransferThatIsNotAloneGetsEveryProcessor(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	runtime.SetDefaultGOMAXPROCS()
	all := runtime.GOMAXPROCS(0)
	t.Cleanup(func() {
		onOneProcessor.Store(false)
		runtime.GOMAXPROCS(before)
	})
	synctest.Test(t, func(t *testing.T) {
		after := func(size, want int) {
			t.Helper()
			if err := pump(io.Discard, bytes.NewReader(make([]byte, size))); err != nil || runtime.GOMAXPROCS(0) != want {
				t.Errorf("after %d bytes: %d processors, want %d (%v)", size, runtime.GOMAXPROCS(0), want, err)
			}
		}
		useOneProcessor()
		const many = 1000 // more than earlier tests can have left under way
		underWay.Add(-many)
		after(1<<20, 1)
		underWay.Add(2 * many)
		defer underWay.Add(-many)
		after(100, 1)
		after(1<<20, all)
		time.Sleep(3 * bulkPause)
		after(100, 1)
	})
}
