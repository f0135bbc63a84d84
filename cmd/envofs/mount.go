package main

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
)

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up [SOURCE] [--dir DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "attach the view to a workdir that has files of its own",
		Long: `Mounts the view at .envo, and links its skills, context and logins to where agents
look for them. Your own files always win, git sees no content, and "envofs down"
leaves the workdir as it was.

Running it again refreshes, repairs the links, and applies a new token, key, harness
or mode. Without SOURCE it repeats the workdir's last "up", as after a reboot, or
attaches the environment that envofs.toml names to the directory of that file.

` + sourceHelp,
		Example: "envofs up\nenvofs up acme/dev --harness claude-code,codex\nenvofs up acme/staging --switch",
	}
	flags := cmd.Flags()
	dir := flags.String("dir", "", "attach to `DIR` (default: the current directory)")
	var f serveFlags
	f.declare(flags)
	flags.BoolVar(&f.request.Switch, "switch", false, "replace the environment that the workdir has")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return f.upWithoutSource(*dir)
		}
		return f.serve(launch.Up, args[0], *dir)
	}
	return cmd
}

func (f *serveFlags) upWithoutSource(dir string) error {
	request, err := f.requestFor(dir)
	if err != nil {
		return err
	}
	request, err = launch.Complete(request, f.Options, reporter{})
	if errors.Is(err, launch.ErrNothingToRecall) {
		return message.WithHint(cli.Usage(err), "name a pack, as in `envofs up acme/dev`, or name the project's with `envofs init`")
	}
	if err != nil {
		return err
	}
	f.file = cmp.Or(f.file, request.KeyFile)
	return f.start(launch.Up, request)
}

func mountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mount SOURCE MOUNTPOINT [flags]",
		Args:  cli.Args(2, 2),
		Short: "show the whole view in an empty directory",
		Long: `Shows a pack's secrets, skills and context in an empty directory, and returns once
they can be read. A server stays in the background until "envofs down".

` + sourceHelp,
		Example: "mkdir view\nenvofs mount acme/dev view\ncat view/.envo/ENVIRONMENT.md",
	}
	var f serveFlags
	f.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return f.serve(launch.Mount, args[0], args[1]) }
	return cmd
}

// serveFlags are shared by mount and up.
type serveFlags struct {
	sourceFlags
	request   server.Request
	allowUIDs []uint
}

const minWatch = 100 * time.Millisecond

func (f *serveFlags) declare(flags *pflag.FlagSet) {
	r := &f.request
	flags.StringSliceVar(&r.Harnesses, "harness", nil, "serve the paths of these `AGENTS`, separated by commas (default: the pack's)")
	flags.Var(&r.Secrets, "secrets", "who may open the secret files: guarded (all but agents, archivers and recursive copies), closed or open")
	flags.DurationVar(&r.Watch, "watch", 0, "refresh by itself, every `INTERVAL`")
	flags.Lookup("watch").NoOptDefVal = "30s"
	flags.UintSliceVar(&f.allowUIDs, "allow-uid", nil, "let the user `UID` in too, as for a container (repeatable)")
	flags.Lookup("allow-uid").DefValue = "" // or help would show "(default [])"
	flags.BoolVar(&r.Foreground, "foreground", false, "stay until unmounted or interrupted")
	f.sourceFlags.declare(flags)
	flags.BoolVar(&r.JSON, "json", false, "print the result as JSON")
}

// A starter is launch.Mount or launch.Up.
type starter func(server.Request, launch.KeyFunc) (server.Ready, error)

func (f *serveFlags) serve(start starter, arg, dir string) error {
	request, err := f.requestFor(dir)
	if err != nil {
		return err
	}
	p, err := projectFor(arg)
	if err != nil {
		return err
	}
	request, err = launch.WithSource(request, p, arg, f.Options)
	if err != nil {
		return err
	}
	return f.start(start, request)
}

func (f *serveFlags) start(start starter, request server.Request) error {
	ready, err := start(request, f.loadKey)
	if err != nil {
		return err
	}
	return printReady(ready, request.JSON)
}

// requestFor checks the flags, and returns a request that lacks only its source.
func (f *serveFlags) requestFor(dir string) (r server.Request, err error) {
	r = f.request
	r.Dir, r.KeyRequired = dir, f.file != "" || r.Switch
	if r.Watch != 0 && r.Watch < minWatch {
		return r, cli.Usagef("--watch must be %v or more", minWatch)
	}
	for i, name := range r.Harnesses {
		h, _ := harness.Named(strings.TrimSpace(name))
		r.Harnesses[i] = h.Name
	}
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(f.allowUIDs))) {
		if uid >= math.MaxUint32 {
			return r, cli.Usagef("%d is not a uid", uid)
		}
		r.AllowUIDs = append(r.AllowUIDs, uint32(uid))
	}
	r.KeyFile, err = keys.Rereadable(f.file)
	return r, err
}

func printReady(ready server.Ready, asJSON bool) (err error) {
	switch {
	case asJSON:
		err = printJSON(ready)
	case ready.Workdir != "":
		printLine("%s is up in %s, from %s", ready.Version(), ready.Workdir, ready.Source)
	default:
		printLine("%s is mounted at %s, from %s", ready.Version(), ready.Mountpoint, ready.Source)
	}
	for _, warning := range ready.Warnings {
		say("%s", warning)
	}
	if !asJSON {
		printFindings(ready.Doctor)
	}
	if err == nil && !ready.Doctor.OK {
		return cli.ExitMissing
	}
	return err
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down [DIR]",
		Aliases: []string{"unmount"},
		Args:    cli.Args(0, 1),
		Short:   "undo mount or up",
		Long: `Unmounts the view, removes the links that are still ours, and ends the server, so
that no container can read the view either. It works while the view is in use, and
after a crash or a reboot, even if its journal is lost. "envofs unmount" is the same.

` + dirHelp,
		Example: "envofs down",
		RunE:    down,
	}
}

func down(_ *cobra.Command, args []string) error {
	dir, err := launch.Down(optional(args))
	if errors.Is(err, mount.ErrNone) {
		say("%v", err) // which is what was asked for
		return nil
	}
	if err != nil {
		return err
	}
	printLine("%s is down", dir)
	return nil
}

// serve is the server of a mount. It gets its path with the request. The argument is there to be seen in ps.
func serve(string) error {
	progress := newProgress("opening the pack")
	return launch.ServeMain(launch.Console{
		Progress: progress.update,
		Loaded:   progress.clear,
		// An incomplete view stays mounted, for its doctor file.
		Ready: func(ready server.Ready, asJSON bool) { _ = printReady(ready, asJSON) },
	})
}
