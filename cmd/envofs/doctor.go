package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
)

func init() {
	register(&command{
		name: "doctor", args: "[DIR] [flags]", maxArgs: 1,
		summary: "say what is missing and how to get it",
		help: `Prints the report that .envo/doctor holds, and exits with 3 if something is missing.
Where nothing is mounted, it checks the machine: FUSE, fusermount3 and the key.

` + dirHelp,
		example: "envofs doctor\nenvofs doctor --json ~/my-project",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var key keyFlag
			key.declare(flags)
			asJSON := jsonFlag(flags)
			return func(args []string) error {
				report, err := launch.Doctor(optional(args), key.file)
				if err != nil {
					return err
				}
				return printReport(report, *asJSON)
			}
		},
	})
}

func printReport(report doctor.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(report)
	} else {
		_, err = fmt.Print(report.Format(levelLabel(os.Stdout)))
	}
	if err == nil && !report.OK {
		return exitMissing
	}
	return err
}
