package main

import (
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/launch"
)

func init() {
	register(&command{
		name: "up", args: "SOURCE [--dir DIR] [flags]", minArgs: 1, maxArgs: 1,
		summary: "attach the view to a workdir that has files of its own",
		help: `Mounts the view at .envo, and links its skills, context and logins to where agents
look for them. Your own files always win, git sees no content, and "envofs down"
leaves the workdir as it was. Running it again repairs the links and refreshes.

` + sourceHelp,
		example: "cd my-project\nenvofs up acme/dev --harness claude-code,codex",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			dir := flags.String("dir", "", "attach to `DIR` (default: the current directory)")
			var f serveFlags
			f.declare(flags)
			return func(args []string) error { return f.serve(launch.Up, args[0], *dir) }
		},
	})
}
