package crypto

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// InParallel calls job for 0 to count-1 on every core. Jobs start in order, and
// none starts after one has failed. They run [Discreetly], so they may handle
// plaintext.
func InParallel(count int, job func(i int) error) error {
	var next atomic.Int64
	var workers errgroup.Group
	for range min(count, runtime.GOMAXPROCS(0)) {
		workers.Go(func() (err error) {
			Discreetly(func() {
				for i := next.Add(1) - 1; i < int64(count) && err == nil; i = next.Add(1) - 1 {
					err = job(int(i))
				}
			})
			next.Store(int64(count))
			return err
		})
	}
	return workers.Wait()
}
