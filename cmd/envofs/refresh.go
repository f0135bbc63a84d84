package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mount"
)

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
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *renew {
			if err := renewLogins(optional(args)); err != nil {
				return err
			}
		}
		return refresh(optional(args), *asJSON)
	}
	return cmd
}

func renewLogins(dir string) error {
	m, err := launch.Find(dir)
	if err != nil {
		return err
	}
	if err := m.Renew(); err != nil {
		return err
	}
	say("the logins are renewed")
	return nil
}

func refresh(dir string, asJSON bool) error {
	m, err := launch.Find(dir)
	if err != nil {
		return err
	}
	status, err := m.Refresh()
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
