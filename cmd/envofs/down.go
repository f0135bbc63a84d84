package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mount"
)

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down [DIR]",
		Aliases: []string{"unmount"},
		Args:    cli.Args(0, 1),
		Short:   "undo mount or up",
		Long: `Unmounts the view, removes the links that are still ours, and ends the server, so
that no container can read the view either. It works while the view is in use, and
after a crash or a reboot, even if its journal is lost. "envofs unmount" is the same.

` + dirHelp,
		Example: "envofs down",
		RunE:    down,
	}
}

const dirHelp = "DIR defaults to the mount at or above the current directory."

func down(_ *cobra.Command, args []string) error {
	dir, err := launch.Down(optional(args))
	if errors.Is(err, mount.ErrNone) {
		say("%v", err) // which is what was asked for
		return nil
	}
	if err != nil {
		return err
	}
	printLine("%s is down", dir)
	return nil
}
