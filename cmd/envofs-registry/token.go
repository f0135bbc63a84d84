package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token [--help]",
		Short:   "create, list and revoke tokens",
		Example: "envofs-registry token create ci --scope push --only acme",
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME [flags]", Args: cli.Args(1, 1), Short: "mint a token and print it, once"}
	location := storeFlag(cmd)
	flags := cmd.Flags()
	scope := flags.String("scope", string(server.Pull), "the `SCOPE`: pull, push or admin")
	only := flags.String("only", "", "confine the token to `PROJECT[/ENVIRONMENT]`")
	expires := lifetime(90 * day)
	flags.Var(&expires, "expires", "how long the token lasts, such as 12h or 30d")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		token := server.Token{
			Name: args[0], Scope: server.Scope(*scope), Only: *only,
			ExpiresAt: time.Now().Add(time.Duration(expires)).UTC(),
		}
		if flags.Changed("only") && *only == "" { // as from an unset shell variable
			return cli.Usagef("--only is empty; leave it out for a token that covers every project")
		}
		if err := token.Validate(); err != nil {
			return cli.Usage(err)
		}
		store, err := bucket.Init(cmd.Context(), *location)
		if err != nil {
			return err
		}
		defer store.Close()
		secret, err := server.NewTokens(store).Create(cmd.Context(), &token)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "created token %s in %s: %s on %s, until %s. It is shown only this once.\n",
			token.ID, *location, token.Scope, reach(token), token.ExpiresAt.Format(time.RFC3339))
		_, err = fmt.Println(secret)
		return err
	}
	return cmd
}

func reach(token server.Token) string { return cmp.Or(token.Only, "every project") }

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [flags]", Args: cli.Args(0, 0), Short: "list the tokens, without their secrets"}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withTokens(cmd, func(tokens *server.Tokens, _ []string) error {
		list, err := tokens.List(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(list)
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tNAME\tSCOPE\tFOR\tEXPIRES")
		for _, token := range list {
			expires := token.ExpiresAt.Format(time.RFC3339)
			if token.Expired() {
				expires += " (expired)"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", token.ID, token.Name, token.Scope, reach(token), expires)
		}
		return table.Flush()
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID [flags]", Args: cli.Args(1, 1), Short: "end a token, on every replica"}
	return withTokens(cmd, func(tokens *server.Tokens, args []string) error {
		token, err := tokens.Revoke(cmd.Context(), args[0])
		if err == nil {
			fmt.Printf("revoked token %s (%s)\n", token.ID, token.Name)
		}
		return err
	})
}

// withTokens has cmd run with the tokens of a store that exists.
func withTokens(cmd *cobra.Command, run func(tokens *server.Tokens, args []string) error) *cobra.Command {
	location := storeFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		store, err := bucket.Open(cmd.Context(), *location)
		if err != nil {
			return err
		}
		defer store.Close()
		return run(server.NewTokens(store), args)
	}
	return cmd
}
