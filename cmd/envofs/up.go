package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
)

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up [SOURCE] [--dir DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "attach the view to a workdir that has files of its own",
		Long: `Mounts the view at .envo, and links its skills, context and logins to where agents
look for them. Your own files always win, git sees no content, and "envofs down"
leaves the workdir as it was.

Running it again refreshes, repairs the links, and applies a new token, key, harness
or mode. Without SOURCE it repeats the workdir's last "up", as after a reboot.

` + sourceHelp,
		Example: "cd my-project\nenvofs up acme/dev --harness claude-code,codex",
	}
	flags := cmd.Flags()
	dir := flags.String("dir", "", "attach to `DIR` (default: the current directory)")
	var f serveFlags
	f.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return f.upAgain(*dir)
		}
		return f.serve(launch.Up, args[0], *dir)
	}
	return cmd
}

func (f *serveFlags) upAgain(dir string) error {
	request, err := f.requestFor(dir)
	if err != nil {
		return err
	}
	request, err = launch.Recall(request, f.Options)
	if errors.Is(err, launch.ErrNothingToRecall) {
		return message.WithHint(cli.Usage(err), "name a pack, as in `envofs up acme/dev`")
	}
	if err != nil {
		return err
	}
	f.file = cmp.Or(f.file, request.KeyFile)
	return f.start(launch.Up, request)
}
