package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/registry/server/bucket"
	"github.com/envofs/envofs/internal/registry/server/tokens"
)

func tokenCreate(flags *pflag.FlagSet) action {
	scope := flags.String("scope", string(tokens.Pull), "the `SCOPE`: pull, push or admin")
	only := flags.String("only", "", "confine the token to `PROJECT[/ENVIRONMENT]`")
	expires := lifetime(90 * day)
	flags.Var(&expires, "expires", "how long the token lasts, such as 12h or 30d")

	return func(ctx context.Context, location string, operands []string) error {
		token := tokens.Token{
			Name: operands[0], Scope: tokens.Scope(*scope), Only: *only,
			ExpiresAt: time.Now().Add(time.Duration(expires)).UTC(),
		}
		if flags.Changed("only") && *only == "" { // as from an unset shell variable
			return usageError{errors.New("--only is empty; leave it out for a token that covers every project")}
		} else if err := token.Validate(); err != nil {
			return usageError{err}
		}
		store, err := bucket.Init(ctx, location)
		if err != nil {
			return err
		}
		defer store.Close()
		secret, err := tokens.New(store).Create(ctx, &token)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "created token %s in %s: %s on %s, until %s. It is shown only this once.\n",
			token.ID, location, token.Scope, reach(token), token.ExpiresAt.Format(time.RFC3339))
		_, err = fmt.Println(secret)
		return err
	}
}

func reach(token tokens.Token) string { return cmp.Or(token.Only, "every project") }

func tokenList(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")

	return func(ctx context.Context, location string, _ []string) error {
		store, err := bucket.Open(ctx, location)
		if err != nil {
			return err
		}
		defer store.Close()
		list, err := tokens.New(store).List(ctx)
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
	}
}

func tokenRevoke(*pflag.FlagSet) action {
	return func(ctx context.Context, location string, operands []string) error {
		store, err := bucket.Open(ctx, location)
		if err != nil {
			return err
		}
		defer store.Close()
		token, err := tokens.New(store).Revoke(ctx, operands[0])
		if err != nil {
			return err
		}
		fmt.Printf("revoked token %s (%s)\n", token.ID, token.Name)
		return nil
	}
}
