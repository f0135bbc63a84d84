package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A checkedText is the value of a flag that takes only some texts.
type checkedText[T ~string] struct {
	value *T
	check func(string) error
}

func (t checkedText[T]) String() string { return string(*t.value) }
func (checkedText[T]) Type() string     { return "string" }

func (t checkedText[T]) Set(text string) error {
	*t.value = T(text)
	return t.check(text)
}

func trustFlag(flags *pflag.FlagSet, trust *string) {
	check := func(text string) error {
		_, err := members.ParseID(text)
		return err
	}
	flags.Var(checkedText[string]{trust, check}, "trust", "accept only versions by the members that this `LINE` names (default: that of envofs.toml)")
}

func disputedFlag(flags *pflag.FlagSet, rulings *author.Rulings) {
	keepOr := func(ruling *author.Ruling, other author.Ruling) pflag.Value {
		return checkedText[author.Ruling]{ruling, func(string) error {
			if *ruling != author.KeepDisputed && *ruling != other {
				return fmt.Errorf("give %q or %q", author.KeepDisputed, other)
			}
			return nil
		}}
	}
	flags.Var(keepOr(&rulings.Members, author.RemoveDisputed), "disputed",
		"`WHAT` to do with members whom a removed writer has removed: \"keep\" or \"remove\"")
	flags.Var(keepOr(&rulings.Changes, author.DropDisputed), "disputed-changes",
		"`WHAT` to do with content that another writer has from a removed one: \"keep\" or \"drop\"")
}

func sayFirstSight(isFirst bool, p *pack.Pack) {
	if isFirst {
		say("%s", source.FirstSightNote(p))
	}
}

// signedFor is empty for a pack with a shared key.
func signedFor(s author.Summary) string {
	if len(s.Members) == 0 {
		return ""
	}
	return fmt.Sprintf("by %s, for %s: %s", s.Author, message.Count(len(s.Members), "member"), message.Some(s.Members))
}

func idCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "id [flags]",
		Args:  cli.Args(0, 0),
		Short: "print the public identity of your key",
		Long: `The line is no secret. Send it to a writer of an environment, who makes you a member
with it. The same key always has the same identity.`,
		Example: "envofs id\nenvofs id --key-file ci.key",
	}
	var f keyFlag
	f.declare(cmd.Flags())
	cmd.RunE = func(*cobra.Command, []string) error {
		key, err := f.loadKey()
		if err != nil {
			return err
		}
		printLine("%v", key.Identity())
		return nil
	}
	return cmd
}

const publishHelp = "Like pack, this makes a version and uploads nothing: envofs push publishes it.\n\n" + projectHelp

func membersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "members",
		Short: "give each person a key of their own, and sign every version",
		Long: `An environment with members has a key of its own, which is wrapped for each of them.
A reader can open it. A writer can also make versions, and change the members.`,
		Example: "envofs members add acme/dev \"$BOBS_ID\" --name bob --role writer\nenvofs members remove acme/dev bob",
	}
	cmd.AddCommand(addMemberCommand(), removeMemberCommand(), listMembersCommand())
	for _, sub := range cmd.Commands() {
		sub.Args = cobra.MatchAll(refuseSecrets, sub.Args)
	}
	return cmd
}

func addMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [PROJECT/ENV] ID --name NAME [flags]",
		Args:  cli.Args(1, 2),
		Short: "let one more key open an environment",
		Long: `ID is the line that "envofs id" prints for the new member. The first member that is
added gives the environment a key of its own, and makes you a writer.
` + publishHelp,
		Example: "envofs members add acme/dev \"$(envofs id --key-file ci.key)\" --name ci\nenvofs push acme/dev",
	}
	var f memberFlags
	var name, role string
	flags := cmd.Flags()
	flags.StringVar(&name, "name", "", "the member's `NAME`, as the log and the list show it")
	flags.StringVar(&role, "role", string(members.Reader), "the member's `ROLE`: \"reader\" or \"writer\"")
	flags.StringVar(&f.change.Founder, "as", "", "your own `NAME`, if this is the first member (default: ENVOFS_AUTHOR, or USER@HOST)")
	f.declare(flags)
	roles := []string{string(members.Reader), string(members.Writer)}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(roles, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ref, id := splitLast(args)
		identity, err := parseIdentity(id)
		switch {
		case ref == "" && strings.Contains(id, "/"):
			return message.WithHint(cli.Usagef("the new member's ID is missing"), "ask them for the line that `envofs id` prints")
		case err != nil:
			return err
		case !members.ValidName(name):
			return cli.Usagef("give the member a --name. %s", nameRule)
		case f.change.Founder != "" && !members.ValidName(f.change.Founder):
			return cli.Usagef("--as takes your name. %s", nameRule)
		case role != string(members.Reader) && role != string(members.Writer):
			return cli.Usagef(`--role takes "reader" or "writer"`)
		}
		f.change.Add = &members.Member{Name: name, Role: members.Role(role), Identity: identity}
		return f.run(ref)
	}
	return cmd
}

const nameRule = `A name has up to 64 letters, digits, ".", "_", "@", "+" and "-"`

// splitLast returns an optional first argument, and the last.
func splitLast(args []string) (first, last string) {
	return optional(args[:len(args)-1]), args[len(args)-1]
}

func parseIdentity(text string) (crypto.Identity, error) {
	identity, err := crypto.ParseIdentity(strings.Join(strings.Fields(text), "")) // a mail or a chat may have broken the line
	switch {
	case err == nil:
		return identity, nil
	case shape.LooksLikeKey(text):
		return identity, message.WithHint(cli.Usagef("ID looks like a key, which is secret, and not like an identity"),
			"ask the new member to make another with `envofs keygen --rotate`, and for the line that `envofs id` then prints")
	}
	return identity, message.WithHint(cli.Usagef("ID is not an identity: %w", err), "ask the new member for the whole line that `envofs id` prints")
}

func removeMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove [PROJECT/ENV] NAME [flags]",
		Args:  cli.Args(1, 2),
		Short: "take a member out, and change the environment's key",
		Long: `The member can open no later version. They keep what they could read until now, so
this lists the secrets to rotate, and the doctor warns of each until it has changed.
` + publishHelp,
		Example: "envofs members remove acme/dev bob\nenvofs push acme/dev",
	}
	var f memberFlags
	cmd.Flags().BoolVar(&f.change.NoRotation, "no-rotation", false, "ask for no new secrets, since everyone who holds that key stays a member")
	f.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ref, name := splitLast(args)
		if !members.ValidName(name) {
			return message.WithHint(cli.Usagef("the last argument is not the name of a member. %s", nameRule), "`envofs members list` shows the names")
		}
		f.change.Remove = name
		return f.run(ref)
	}
	return cmd
}

func rekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey [PROJECT/ENV] [flags]",
		Args:  cli.Args(0, 1),
		Short: "change an environment's key, and keep its members",
		Long: `This is for when the environment's own key has got out, as after "keygen --export --for".
Members need do nothing. If a member's key has got out, remove that member instead.
` + publishHelp,
		Example: "envofs rekey acme/dev\nenvofs push acme/dev",
	}
	var f memberFlags
	f.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return f.run(optional(args)) }
	return cmd
}

// memberFlags go with the commands that change an environment's members or its key.
type memberFlags struct {
	authoringFlags
	change   author.MemberChange
	storeDir string
}

func (f *memberFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.storeDir, "store", "", "use the pack directories in `DIR`/PROJECT/ENV, and not the local store")
	flags.StringVar(&f.base, "base", "", "with the `PLACE` \"store\", do not call the registry")
	preferFlag(flags, &f.Prefer)
	f.authoringFlags.declare(flags)
}

func (f *memberFlags) run(ref string) (err error) {
	if f.base != "" && f.base != author.FromStore {
		return cli.Usagef(`--base takes "store"`)
	}
	if err := checkPrefer(f.Prefer); err != nil {
		return err
	}
	if err := f.aimAt(ref); err != nil {
		return err
	}
	f.Store = source.StoreAt(f.storeDir)
	f.Key, err = f.loadKey()
	if err != nil {
		return err
	}
	f.MemberChange = &f.change
	result, err := f.runJob()
	if err != nil {
		return err
	}
	return f.print(result)
}

func (f *memberFlags) print(result *author.Result) error {
	sayNotes(result.Notes)
	change, err := result.Members(f.Key)
	if err != nil {
		return err
	}
	defer f.sayHowToPublish(result)
	if *f.asJSON {
		return printJSON(change)
	}
	printLine("packed %v v%d in %s", f.Ref, result.PackVersion, result.Dir)
	rows := appendRow(changeLines(change.Changes), "trust", change.Trust)
	if err := printTable(appendRow(rows, "bundle", result.Bundle)); err != nil {
		return err
	}
	printRotation(change.Rotate, f.Ref.String())
	if f.forProject && f.project.Trust == "" {
		say("`envofs init` in %s adds the trust line to %s, so that a clone accepts only these members", f.project.Dir, project.FileName)
	}
	return nil
}

func (f *memberFlags) sayHowToPublish(result *author.Result) {
	const effect = "v%d takes effect for others once it is published: "
	switch {
	case f.Bundle != "":
		say(effect+"commit or send %s", result.PackVersion, f.Bundle)
	case f.Store.Sealed:
		say(effect+"run `envofs push %v`", result.PackVersion, f.Ref)
	default:
		say(effect+"share it, or run `envofs push %s`", result.PackVersion, message.ForShell(result.Dir))
	}
}

func printRotation(rotate pack.Rotation, ref string) {
	if warning := rotate.Warning(); warning != "" {
		printLine("%s", warning)
		printLine("replace each where it was issued, and give the new value to `envofs pack %s --set NAME`", ref)
	}
}

func listMembersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [SOURCE] [flags]",
		Args:    cli.Args(0, 1),
		Short:   "list the members, and what to rotate",
		Long:    "Also prints the trust line, which names these members in envofs.toml.\n\n" + sourceHelp,
		Example: "envofs members list acme/dev\nenvofs members list team.envopack --json",
	}
	var f sourceFlags
	f.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return listMembers(&f, optional(args), *asJSON) }
	return cmd
}

func listMembers(f *sourceFlags, arg string, asJSON bool) error {
	p, err := f.peekLatest(arg)
	if err != nil {
		return err
	}
	roll, err := author.DescribeMembers(p, f.key)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(roll)
	}
	printLine("%s v%d, signed by %s", roll.Ref, roll.PackVersion, roll.SignedBy)
	rows := [][]any{{"NAME", "ROLE", "ADDED BY", "IDENTITY"}}
	for _, m := range roll.Members {
		if m.You {
			m.Name += " (you)"
		}
		rows = append(rows, []any{m.Name, m.Role, m.AddedBy, m.Identity})
	}
	if err := printTable(rows); err != nil {
		return err
	}
	printLine("trust = %q", roll.Trust)
	printRotation(roll.Rotate, roll.Ref)
	return nil
}

// peekLatest is peek, but prefers a change of members that waits in the local store
// to the registry's version.
func (f *sourceFlags) peekLatest(arg string) (*pack.Pack, error) {
	spec, err := f.resolve(arg)
	if err != nil {
		return nil, err
	}
	return f.peekLatestOf(spec)
}

func (f *keyFlag) peekLatestOf(spec source.Spec) (*pack.Pack, error) {
	key, err := f.loadKey()
	if err != nil {
		return nil, err
	}
	progress := newProgress("opening the pack")
	offer, unpushed, err := author.OpenLatest(context.Background(), spec, key, progress.update)
	progress.clear()
	if err != nil {
		return nil, err
	}
	sayStale(offer.Stale)
	sayFirstSight(offer.FirstSight, offer.Pack)
	if unpushed {
		say("this is %v in the local store, whose members the registry lacks; `envofs push %v` publishes them", offer.Pack.Manifest, spec.Ref)
	}
	return offer.Pack, nil
}
