package main

import (
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/view"
)

// The scripts know no command or flag. They ask `envofs _complete`.
//
//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish"}

func init() {
	register(&command{
		name: "completion", args: strings.Join(shells, "|"), minArgs: 1, maxArgs: 1,
		summary: "print the script that completes envofs in a shell",
		help:    "Load it from your shell's start-up file, as below. The Debian package installs all three.",
		example: "source <(envofs completion bash)\nsource <(envofs completion zsh)   # after compinit\nenvofs completion fish | source",
		setup:   func(*pflag.FlagSet) func([]string) error { return printCompletionScript },
	})
	register(&command{
		name: "_complete", args: "-- WORD...", minArgs: 1, maxArgs: anyNumber,
		setup: func(*pflag.FlagSet) func([]string) error { return printCandidates },
	})
}

func printCompletionScript(args []string) error {
	script, err := completionScripts.ReadFile("completion/envofs." + args[0])
	if err != nil {
		return usagef("the shell must be one of %s", strings.Join(shells, ", "))
	}
	_, err = os.Stdout.Write(script)
	return err
}

// A candidate is a word that may come next.
type candidate struct{ word, description string }

// printCandidates completes the last of words, which follow "envofs". If it
// prints nothing, the shell offers files.
func printCandidates(words []string) error {
	before, current := words[:len(words)-1], words[len(words)-1]
	for _, c := range candidates(before, current) {
		if strings.HasPrefix(c.word, current) {
			fmt.Printf("%s\t%s\n", c.word, c.description)
		}
	}
	return nil
}

func candidates(before []string, current string) (found []candidate) {
	if len(before) == 0 || slices.Equal(before, []string{"help"}) {
		for _, c := range listed() {
			found = append(found, candidate{c.name, c.summary})
		}
		return found
	}
	c, err := findCommand(before[0])
	if err != nil || slices.Contains(before, "--") {
		return nil
	}
	flags, _ := c.flags()
	if name, ok := strings.CutPrefix(before[len(before)-1], "--"); ok {
		if flag := flags.Lookup(name); flag != nil && flag.NoOptDefVal == "" {
			return valueCandidates(name, current)
		}
	}
	if name, _, ok := strings.Cut(current, "="); ok && flags.Lookup(strings.TrimPrefix(name, "--")) != nil {
		return valueCandidates(strings.TrimPrefix(name, "--"), current)
	}
	if strings.HasPrefix(current, "-") {
		flags.VisitAll(func(flag *pflag.Flag) {
			_, usage := pflag.UnquoteUsage(flag)
			found = append(found, candidate{"--" + flag.Name, usage})
		})
		return append(found, candidate{"--help", "describe this command"})
	}
	if c.name == "completion" && len(before) == 1 {
		return plainCandidates("", shells)
	}
	return nil
}

// valueCandidates keeps what current has up to an "=" or a list's last comma.
func valueCandidates(flag, current string) []candidate {
	var values []string
	switch flag {
	case "harness":
		values = harness.Names()
	case "secrets":
		values = []string{string(view.Guarded), string(view.Closed), string(view.Open)}
	case "auth":
		for _, provider := range harness.Providers {
			values = append(values, provider.Name)
		}
	}
	return plainCandidates(current[:strings.LastIndexAny(current, "=,")+1], values)
}

func plainCandidates(prefix string, words []string) (found []candidate) {
	for _, word := range words {
		found = append(found, candidate{word: prefix + word})
	}
	return found
}
