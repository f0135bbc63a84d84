package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
)

// release is set by `make dist`.
var release string

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version [flags]",
		Args:    cli.Args(0, 0),
		Short:   "print the version",
		Example: "envofs version",
	}
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return printJSON(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
		}
		printLine("envofs %s (%s, %s)", version(), runtime.Version(), platform)
		return nil
	}
	return cmd
}

func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		module = info.Main.Version
	}
	return cmp.Or(release, module, "devel")
}
