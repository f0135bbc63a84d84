package main

import (
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
)

// These hidden commands are how envofs starts itself. Each takes the path that it works on.
func init() {
	for name, run := range map[string]func(path string) error{
		mount.ServeCommand:    serve,
		mount.TriggerCommand:  mount.TriggerMain,
		launch.JanitorCommand: launch.JanitorMain,
	} {
		register(&command{name: name, minArgs: 1, maxArgs: 1, setup: func(*pflag.FlagSet) func([]string) error {
			return func(args []string) error { return run(args[0]) }
		}})
	}
}

// serve gets its path with the request. The argument is there to be seen in ps.
func serve(string) error {
	progress := newProgress("downloading")
	return launch.ServeMain(launch.Console{
		Progress: progress.update,
		Loaded:   progress.clear,
		// An incomplete view stays mounted, for its doctor file.
		Ready: func(ready server.Ready, asJSON bool) { _ = printReady(ready, asJSON) },
	})
}
