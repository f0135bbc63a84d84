package testenv

import (
	"os"
	"os/signal"
	"syscall"
)

// HeedSignals gives the processes that tests start the usual response to a hangup
// and an interrupt. They would inherit it if those were ignored, as under nohup.
func HeedSignals() {
	for _, ignored := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ignored) {
			signal.Notify(make(chan os.Signal, 1), ignored)
		}
	}
}
