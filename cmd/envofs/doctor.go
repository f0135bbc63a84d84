package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "say what is missing and how to get it",
		Long: `Prints the report that .envo/doctor holds, and exits with 3 if something is missing.
Where nothing is mounted, it checks the machine: FUSE, fusermount3 and the key.

` + dirHelp,
		Example: "envofs doctor\nenvofs doctor --json ~/my-project",
	}
	flags := cmd.Flags()
	var key keyFlag
	key.declare(flags)
	asJSON := jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		report, err := launch.Doctor(optional(args), key.file)
		if err != nil {
			return err
		}
		return printReport(report, *asJSON)
	}
	return cmd
}

func printReport(report doctor.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(report)
	} else {
		_, err = fmt.Print(report.Format(levelLabel(os.Stdout)))
	}
	if err == nil && !report.OK {
		return cli.ExitMissing
	}
	return err
}
