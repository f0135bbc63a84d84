package broker

import (
	"runtime"
	"sync/atomic"
	"time"
)

// net/http passes each request between four goroutines. On one processor that wakes no
// other core, and a request takes a sixth less time. But a bulk transfer would keep that
// processor from all else, so the process has them all while one is not alone.
var (
	onOneProcessor atomic.Bool
	sawBulk        atomic.Bool
	// underWay counts the exchanges and the tunnels.
	underWay atomic.Int32
)

// bulkPause is how long a process goes without a bulk transfer before it gives up its processors.
const bulkPause = time.Second

func useOneProcessor() {
	runtime.GOMAXPROCS(1)
	onOneProcessor.Store(true)
}

// noteRead takes the size of each piece of a body or a tunnel. It has no effect without TuneProcess.
func noteRead(size int) {
	if size < bulkSize {
		return
	}
	sawBulk.Store(true)
	if underWay.Load() < 2 || !onOneProcessor.CompareAndSwap(true, false) {
		return
	}
	runtime.SetDefaultGOMAXPROCS()
	go func() {
		for sawBulk.Swap(false) {
			time.Sleep(bulkPause)
		}
		useOneProcessor()
	}()
}
