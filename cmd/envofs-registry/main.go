// Command envofs-registry runs a registry for ENVO-PACK bundles, and manages
// its tokens. It never holds a key, so it cannot read what it stores.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

type command struct {
	name     string
	operands []string
	summary  string
	// define adds the command's flags, and returns what runs once they are parsed.
	define func(*pflag.FlagSet) action
}

type action func(ctx context.Context, store string, operands []string) error

var commands = []command{
	{"serve", nil, "answer pushes and pulls", serve},
	{"token create", []string{"NAME"}, "mint a token and print it, once", tokenCreate},
	{"token list", nil, "list the tokens, without their secrets", tokenList},
	{"token revoke", []string{"ID"}, "end a token, on every replica", tokenRevoke},
}

func (c command) synopsis() string { return strings.Join(append([]string{c.name}, c.operands...), " ") }

// A usageError exits with status 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, os.Args[1:])
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "envofs-registry:", message.ForTerminal(err.Error()))
	if next := message.HintOf(err); next != "" {
		fmt.Fprintln(os.Stderr, "hint:", next)
	}
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string) error {
	for _, c := range commands {
		if words := strings.Fields(c.name); len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			err := c.run(ctx, args[len(words):])
			if errors.As(err, new(usageError)) && message.HintOf(err) == "" {
				return message.WithHint(err, "see `envofs-registry %s --help`", c.name)
			}
			return err
		}
	}
	if !slices.ContainsFunc(args, func(arg string) bool { return arg == "help" || arg == "--help" || arg == "-h" }) {
		return message.WithHint(usageError{errors.New("the command is one of serve, token create, token list and token revoke")},
			"see `envofs-registry --help`")
	}
	fmt.Print("envofs-registry stores encrypted packs for `envofs push` and `envofs up`.\n\nCommands:\n")
	for _, c := range commands {
		fmt.Printf("  %-20s%s\n", c.synopsis(), c.summary)
	}
	fmt.Print("\n`envofs-registry COMMAND --help` lists a command's flags.\n")
	return nil
}

func (c command) run(ctx context.Context, args []string) error {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {
		fmt.Printf("envofs-registry %s: %s\n\nFlags:\n%s", c.synopsis(), c.summary, flags.FlagUsages())
	}
	store := flags.String("store", filepath.Join(disk.DataDir(), "registry"), "a directory, or the `URL` s3://BUCKET")
	act := c.define(flags)
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return nil
	case err != nil:
		return usageError{err}
	case flags.NArg() != len(c.operands):
		return usageError{fmt.Errorf("usage: envofs-registry %s [flags]", c.synopsis())}
	}
	return act(ctx, *store, flags.Args())
}
