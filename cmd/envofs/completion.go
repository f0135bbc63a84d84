package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/view"
)

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish",
		Args:      cli.Args(1, 1),
		ValidArgs: []string{"bash", "zsh", "fish"},
		Short:     "print the script that completes envofs in a shell",
		Long:      "Load it from your shell's start-up file, as below. The Debian package installs all three.",
		Example:   "source <(envofs completion bash)\nsource <(envofs completion zsh)   # after compinit\nenvofs completion fish | source",
		RunE:      printCompletionScript,
	}
}

// splitBashLine replaces the one function of cobra's script that needs the
// bash-completion package. The script calls it only where that is not loaded.
const splitBashLine = `
__envofs_init_completion() {
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    cword=$((${#words[@]} - 1))
    cur=${words[cword]}
}
`

func printCompletionScript(cmd *cobra.Command, args []string) error {
	switch args[0] {
	case "bash":
		if err := cmd.Root().GenBashCompletionV2(os.Stdout, true); err != nil {
			return err
		}
		_, err := fmt.Print(splitBashLine)
		return err
	case "zsh":
		return cmd.Root().GenZshCompletion(os.Stdout)
	case "fish":
		return cmd.Root().GenFishCompletion(os.Stdout, true)
	}
	return cli.Usagef("the shell must be one of %s", strings.Join(cmd.ValidArgs, ", "))
}

// completeFlagValues has the shell offer the values of those flags that take one of a few.
func completeFlagValues(cmd *cobra.Command) {
	offer := func(flag string, values func() []string) {
		if cmd.Flags().Lookup(flag) == nil {
			return
		}
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			earlier := typed[:strings.LastIndex(typed, ",")+1] // the finished items of a list
			var words []string
			for _, value := range values() {
				if strings.HasPrefix(earlier+value, typed) {
					words = append(words, earlier+value)
				}
			}
			return words, cobra.ShellCompDirectiveDefault
		}))
	}
	offer("harness", harness.Names)
	offer("secrets", func() []string { return []string{string(view.Guarded), string(view.Closed), string(view.Open)} })
	offer("auth", harness.ProviderNames)
}
