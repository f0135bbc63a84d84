package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/registry"
)

func whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "whoami [flags]",
		Args:    cli.Args(0, 0),
		Short:   "ask the registry whose token this is, and what it may do",
		Long:    "The token is ENVO_TOKEN, or the one in envo's config.json.",
		Example: "envofs whoami --registry https://registry.example.com",
	}
	flags := cmd.Flags()
	var url string
	registryFlag(flags, &url)
	asJSON := jsonFlag(flags)
	cmd.RunE = func(*cobra.Command, []string) error { return whoami(url, *asJSON) }
	return cmd
}

func whoami(url string, asJSON bool) error {
	settings, err := registry.Required(url)
	if err != nil {
		return err
	}
	client, err := registry.New(settings)
	if err != nil {
		return err
	}
	who, err := client.Whoami(context.Background())
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(struct {
			Registry string `json:"registry"`
			registry.Identity
		}{client.URL(), who})
	}
	for _, row := range [][2]string{
		{"registry", client.URL()}, {"kind", who.Kind}, {"name", who.Name}, {"email", who.Email},
		{"scope", who.Scope}, {"only", who.Only}, {"expires", who.ExpiresAt},
	} {
		if row[1] != "" {
			printLine("%-9s %.200s", row[0], row[1])
		}
	}
	return nil
}
