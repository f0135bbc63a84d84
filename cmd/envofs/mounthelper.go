package main

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
)

const mountHelperUsage = "mount.envofs SOURCE DIR [-sfnv] [-o OPTION,...]"

// isMountHelper reports whether mount(8) started us, for either spelling of the type.
func isMountHelper(program string) bool {
	name := filepath.Base(program)
	return name == "mount.envofs" || name == "mount."+fs.Type
}

// mountHelper is `envofs mount` with the arguments and exit statuses of mount(8).
func mountHelper(args []string) int {
	const badInvocation, mountFailed = 1, 32
	switch report(mountForFstab(args)) {
	case cli.ExitUsage:
		return badInvocation
	case cli.ExitFailed:
		return mountFailed
	}
	return 0 // an incomplete view is mounted too, and the doctor has spoken
}

func mountForFstab(args []string) error {
	flags := pflag.NewFlagSet("mount.envofs", pflag.ContinueOnError)
	flags.Usage = func() {}
	lists := flags.StringArrayP("options", "o", nil, "")
	sloppy := flags.BoolP("sloppy", "s", false, "")
	fake := flags.BoolP("fake", "f", false, "")
	flags.BoolP("verbose", "v", false, "")
	flags.BoolP("no-mtab", "n", false, "")
	flags.StringP("types", "t", "", "")
	if err := flags.Parse(args); err != nil || flags.NArg() != 2 {
		return cli.Usagef("usage: %s", mountHelperUsage)
	}
	source, dir, options := flags.Arg(0), flags.Arg(1), strings.Split(strings.Join(*lists, ","), ",")

	if slices.Contains(options, "remount") { // as `systemctl reload` asks
		if *fake {
			return nil
		}
		return refresh(dir, false, false)
	}
	f, err := parseMountOptions(options, *sloppy)
	if err != nil || *fake {
		return err
	}
	// systemd starts mount(8) without HOME, where the key and the local store may be.
	if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil && os.Getenv("HOME") == "" {
		_ = os.Setenv("HOME", account.HomeDir)
	}
	return f.serve(launch.Mount, source, dir)
}

// mountOptions are those of the flags of `envofs mount` that fstab may set.
func mountOptions(f *serveFlags) *pflag.FlagSet {
	all, options := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	f.declare(all)
	all.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "foreground" && flag.Name != "json" {
			options.AddFlag(flag)
		}
	})
	return options
}

func parseMountOptions(options []string, sloppy bool) (*serveFlags, error) {
	f := new(serveFlags)
	flags := mountOptions(f)
	for _, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		flag := flags.Lookup(name)
		switch {
		case flag == nil && (sloppy || mount.IsGenericOption(name)):
			continue
		case flag == nil:
			var names []string
			flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
			return nil, message.WithHint(cli.Usagef("there is no mount option %.20q", name),
				"the options are %s; repeat one to give a list", strings.Join(names, ", "))
		case !hasValue:
			value = flag.NoOptDefVal
		}
		if value == "" {
			return nil, cli.Usagef("the mount option %s needs a value", name)
		}
		if err := flags.Set(name, value); err != nil {
			return nil, cli.Usagef("the mount option %s is invalid: %w", name, errors.Unwrap(err))
		}
	}
	return f, nil
}
