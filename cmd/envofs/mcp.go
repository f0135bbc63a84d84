package main

import (
	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/mcp"
)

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
