package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

// release is set by `make dist`.
var release string

func init() {
	register(&command{
		name: "version", args: "[flags]",
		summary: "print the version",
		example: "envofs version",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			asJSON := jsonFlag(flags)
			return func([]string) error {
				platform := runtime.GOOS + "/" + runtime.GOARCH
				if *asJSON {
					return printJSON(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
				}
				printLine("envofs %s (%s, %s)", version(), runtime.Version(), platform)
				return nil
			}
		},
	})
}

func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		module = info.Main.Version
	}
	return cmp.Or(release, module, "devel")
}
