package server

import (
	"runtime"
	"sync"
)

// The Go runtime takes a thread for each goroutine that is in a system call, and
// dies if it cannot start one, as when the user's other processes have reached
// `ulimit -u`. It never ends an idle thread. So a server starts its threads early,
// and queues the requests whose answers take many system calls.

// A gate lets a few goroutines through at a time. The rest wait without a thread.
type gate chan struct{}

const gateWidth = 2

func newGate() gate { return make(gate, gateWidth) }

func through[T any](g gate, work func() T) T {
	g <- struct{}{}
	defer func() { <-g }()
	return work()
}

// reserveThreads leaves enough idle threads for the gates, for each processor's reader
// of requests, and for the replies that are being written.
func reserveThreads() {
	// One client keeps three readers waiting in the kernel. Unless a processor is left over,
	// the runtime takes theirs away and hands them back for every request.
	const fewestProcessors, mostProcessors = 4, 8
	const replies, ownWaits = 12, 4 // ownWaits are the server's own, as for an unmount or a signal
	processors := min(max(runtime.GOMAXPROCS(0), fewestProcessors), mostProcessors)
	runtime.GOMAXPROCS(processors)
	threads := 2*gateWidth + 2*processors + replies + ownWaits
	var pinned sync.WaitGroup
	pinned.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			pinned.Done()
			pinned.Wait()
		}()
	}
}
