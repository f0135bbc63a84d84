package main

import (
	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/supervise"
)

// hiddenCommands are how envofs starts itself. Most take the path that they work on.
func hiddenCommands() []*cobra.Command {
	hidden := func(name string, paths int, run func(path string) error) *cobra.Command {
		return &cobra.Command{
			Use: name, Hidden: true, Args: cli.Args(paths, paths),
			RunE: func(_ *cobra.Command, args []string) error { return run(optional(args)) },
		}
	}
	return []*cobra.Command{
		hidden(mount.ServeCommand, 1, serve),
		hidden(mount.TriggerCommand, 1, mount.TriggerMain),
		hidden(launch.JanitorCommand, 1, launch.JanitorMain),
		hidden(supervise.BackgroundCommand, 0, func(string) error { return supervise.MaskBackground() }),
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
