package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/mcp"
)

func init() {
	register(&command{
		name: "mcp", args: "[DIR]", maxArgs: 1,
		summary: "serve a mount's names, doctor and refresh to an MCP client",
		help: `Speaks the Model Context Protocol on stdin and stdout. Its tools are secrets_list,
doctor and refresh. None of them returns a value.

` + dirHelp,
		example: "claude mcp add envofs -- envofs mcp",
		setup: func(*pflag.FlagSet) func([]string) error {
			return func(args []string) error { return mcp.Serve(context.Background(), optional(args), version()) }
		},
	})
}
