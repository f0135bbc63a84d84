package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "show one mount, or all of this user's",
		Long: `Lists this user's mounts, and the workdirs that a crash or a reboot has left without
theirs. With DIR it describes that one, and fails if it is not live.`,
		Example: "envofs status\nenvofs status --json .",
	}
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return listMounts(*asJSON)
		}
		return describeMount(args[0], *asJSON)
	}
	return cmd
}

func listMounts(asJSON bool) error {
	listings, err := launch.List()
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(listings)
	case len(listings) == 0:
		say("nothing is mounted")
		return nil
	}
	rows := [][]any{{"DIR", "PACK", "SECRETS", "PID", "SOURCE"}}
	for _, l := range listings {
		if l.Live {
			rows = append(rows, []any{l.Dir, l.Version(), l.Secrets, l.PID, l.Source})
		} else {
			rows = append(rows, []any{l.Dir, "-", "-", "-", l.Problem})
		}
	}
	if err := printTable(rows); err != nil {
		return err
	}
	for _, l := range listings {
		if l.Hint != "" {
			say("%s", l.Hint)
		}
	}
	return nil
}

func describeMount(dir string, asJSON bool) error {
	l, err := launch.Status(dir)
	switch {
	case err != nil:
		return err
	case asJSON:
		err = printJSON(l)
	case !l.Live:
		return message.WithHint(errors.New(l.Problem), "%s", l.Hint)
	default:
		err = printTable([][]any{
			{"pack", l.Version()},
			{"source", l.Source},
			{"mountpoint", l.Mountpoint},
			{"harness", strings.Join(l.Harnesses, ", ")},
			{"secrets", l.Secrets},
			{"server", fmt.Sprintf("pid %d, since %s", l.PID, l.MountedAt.Local().Format(time.DateTime))},
			{"last refresh", lastRefresh(l)},
			{"opens", fmt.Sprintf("%d of files, %d of secrets", l.Counters.Opens, l.Counters.SecretOpens)},
		})
	}
	if err == nil && !l.Live {
		return cli.ExitFailed
	}
	return err
}

func lastRefresh(l launch.Listing) string {
	log := l.LastRefresh
	if log == nil {
		return "none"
	}
	outcome := "nothing new"
	if log.Error != "" {
		outcome = "failed: " + log.Error
	} else if log.Changed {
		outcome = "moved to this version"
	}
	return log.At.Local().Format(time.DateTime) + ", " + outcome
}

func printTable(rows [][]any) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = message.ForTerminal(fmt.Sprint(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
