package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/source"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [flags]",
		Args:    cli.Args(0, 0),
		Short:   "list the environments in the local store, and where each is up",
		Long:    "Needs no key. A version counts as pushed once this machine has seen it, or one made\nfrom it, in a registry.",
		Example: "envofs ls\nenvofs ls --json",
	}
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(*cobra.Command, []string) error { return listStore(*asJSON) }
	return cmd
}

type listedEnvironment struct {
	source.Environment
	Up []placeUp `json:"up"`
}

type placeUp struct {
	Dir         string `json:"dir"`
	PackVersion int    `json:"packVersion"`
	Source      string `json:"source"`
}

func listStore(asJSON bool) error {
	refs, err := storedRefs(nil)
	if err != nil {
		return err
	}
	environments, err := source.LocalStore().Describe(refs)
	if err != nil {
		return err
	}
	mounts, err := launch.List()
	if err != nil {
		say("cannot tell all that is up: %v", err)
	}
	listed := []listedEnvironment{}
	for _, environment := range environments {
		up := []placeUp{}
		for _, m := range mounts {
			if m.Live && m.Project+"/"+m.Environment == environment.Ref {
				up = append(up, placeUp{m.Dir, m.PackVersion, m.Source})
			}
		}
		listed = append(listed, listedEnvironment{environment, up})
	}
	if asJSON {
		return printJSON(listed)
	}
	if len(listed) == 0 {
		say("the local store is empty; `envofs pack PROJECT/ENV --from-env FILE` makes a first version")
		return nil
	}
	rows := [][]any{{"ENVIRONMENT", "VERSIONS", "NEWEST MADE", "NOT PUSHED", "UP IN"}}
	for _, e := range listed {
		unpushed := slices.DeleteFunc(slices.Clone(e.Versions), func(v source.StoredVersion) bool { return v.Pushed })
		row := []any{e.Ref, versionRanges(e.Versions), localTime(e.Versions[len(e.Versions)-1].CreatedAt), versionRanges(unpushed), "-"}
		if len(e.Up) == 0 {
			rows = append(rows, row)
		}
		for _, place := range e.Up {
			row[4] = fmt.Sprintf("%s (v%d)", place.Dir, place.PackVersion)
			rows, row = append(rows, row), []any{"", "", "", "", ""}
		}
	}
	return printTable(rows)
}

// versionRanges returns text such as "v1-v4, v7", or "-" for no version.
func versionRanges(versions []source.StoredVersion) string {
	var ranges []string
	for len(versions) > 0 {
		first, length := versions[0].PackVersion, 1
		for length < len(versions) && versions[length].PackVersion == first+length {
			length++
		}
		text := fmt.Sprint("v", first)
		if length > 1 {
			text += fmt.Sprint("-v", first+length-1)
		}
		ranges, versions = append(ranges, text), versions[length:]
	}
	if len(ranges) == 0 {
		return "-"
	}
	return strings.Join(ranges, ", ")
}
