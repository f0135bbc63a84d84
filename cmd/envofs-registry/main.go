// Command envofs-registry runs a registry for ENVO-PACK bundles, and manages
// its tokens. It never holds a key, so it cannot read what it stores.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/disk"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := &cobra.Command{
		Use:     "envofs-registry [--help]",
		Long:    "envofs-registry stores encrypted packs for `envofs push` and `envofs up`.",
		Example: "envofs-registry token create ci --scope push\nenvofs-registry serve",
	}
	root.SetContext(ctx)
	root.AddCommand(serveCommand(), tokenCommand())
	os.Exit(int(cli.Report(root.Name(), cli.Execute(root, os.Args[1:]))))
}

func storeFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("store", filepath.Join(disk.DataDir(), "registry"), "a directory, or the `URL` s3://BUCKET")
}
