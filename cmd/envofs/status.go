package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mcp"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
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
	var key keyFlag
	key.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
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

func refreshCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "refresh [DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "move a live mount to the source's newest version",
		Long: `Returns once the newest version shows. If it cannot be read, the mounted one stays.
Writing to .envo/control/refresh, or sending the server SIGHUP, does the same.

` + dirHelp,
		Example: "envofs pack acme/dev --set STRIPE_SECRET_KEY\nenvofs refresh",
	}
	flags := cmd.Flags()
	asJSON := jsonFlag(flags)
	renew := flags.Bool("renew", false, "first renew the pack's logins, for a token that its provider refuses")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return refresh(optional(args), *renew, *asJSON) }
	return cmd
}

func refresh(dir string, renew, asJSON bool) error {
	m, err := launch.Find(dir)
	if err != nil {
		return err
	}
	if renew {
		if err := m.Renew(); err != nil {
			return err
		}
		say("the logins are renewed")
	}
	progress := newProgress("refreshing")
	status, err := m.Refresh()
	progress.clear()
	if err != nil {
		return err
	}
	defer sayNewerInStore(m)
	switch {
	case asJSON:
		return printJSON(status)
	case status.LastRefresh != nil && status.LastRefresh.Changed:
		printLine("now at %s, from %s", status.Version(), status.Source)
	default:
		printLine("%s is the newest in %s", status.Version(), status.Source)
	}
	return nil
}

// sayNewerInStore tells of a version that the user may have expected to see.
func sayNewerInStore(m mount.Mount) {
	var report doctor.Report
	if m.ReadJSON(mount.DoctorFile, &report) != nil {
		return // the refresh itself went well
	}
	for _, check := range report.Checks {
		if check.ID == doctor.NewerInStore {
			fmt.Fprint(os.Stderr, check.Format(levelLabel(os.Stderr)(check.Level)))
		}
	}
}

func mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp [DIR]",
		Args:  cli.Args(0, 1),
		Short: "serve a mount's names, doctor and refresh to an MCP client",
		Long: `Speaks the Model Context Protocol on stdin and stdout. Its tools are secrets_list,
doctor and refresh. None of them returns a value.

` + dirHelp,
		Example: "claude mcp add envofs -- envofs mcp",
		RunE: func(cmd *cobra.Command, args []string) error {
			return mcp.Serve(cmd.Context(), optional(args), version())
		},
	}
}
