// Package author makes the next version of a pack and publishes it, without
// undoing anyone else's changes. It also describes versions, without their values.
package author

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// DefaultHarness is envo's default too.
const DefaultHarness = "codex"

// A Job is one run of `envofs pack` or `envofs rollback`.
type Job struct {
	Ref   pack.Ref
	Key   *crypto.Key
	Store source.PackStore
	// Changes are made to the latest content, unless Restore gives the content.
	Changes Changes
	Restore *pack.Pack
	Secrets SecretsChoice // for Restore
	Message string
	// FirstHarnesses, if set, take the place of DefaultHarness in a first version.
	FirstHarnesses []string
	// Registry, if set, has a version to consider besides the store's.
	Registry *source.Spec
	Progress source.Progress
	// OnlyPublished starts from the registry's content, whatever the others hold.
	OnlyPublished bool
	// Bundle, if set, is a file that has a version to consider too, and that also
	// gets the new one.
	Bundle string
	// Prefer settles the clashes between those versions. The store's side is Ours.
	Prefer pack.Side
	// Trust is as in a source.Spec.
	Trust string
	// Disputed is needed only where a removed writer has gone on without their remover's knowledge.
	Disputed Rulings
	// MemberChange, if set, takes the place of Changes.
	MemberChange *MemberChange

	Notes
	mounted project.Mounted
}

// A Result tells what a Job made.
type Result struct {
	Summary
	Dir    string `json:"dir"`
	Bundle string `json:"bundle,omitempty"`
	// Base is the version that the changes were made to, or nil.
	Base *Base `json:"base"`
	// Merged are the other versions whose changes were brought in.
	Merged []*Base `json:"merged,omitempty"`
	// Changes are all the differences from the base.
	Changes []pack.Difference `json:"changes"`
	// These name the variables among them.
	Added   []string `json:"added"`
	Changed []string `json:"changed"`
	Removed []string `json:"removed"`
	// Recaptured names the providers whose credential differs from the base's.
	Recaptured []string `json:"recaptured,omitempty"`
	Notes      Notes    `json:"notes,omitempty"`

	pack *pack.Pack
}

// Run makes the next version and stores it. It holds the locks of the store and
// the bundle from reading them to writing them.
func (j *Job) Run(ctx context.Context) (*Result, error) {
	published, err := j.openPublished(ctx)
	if err != nil {
		return nil, err
	}
	writer, err := j.Store.Lock(ctx)
	if err != nil {
		return nil, message.WithHint(fmt.Errorf("cannot lock the store: %w", err), "name a directory that you can write to with --store")
	}
	defer writer.Close()
	bundle, err := lockBundle(j.Bundle)
	if err != nil {
		return nil, err
	}
	defer bundle.close()

	start, err := j.start(ctx, published, bundle)
	if err != nil {
		return nil, err
	}
	p, err := j.build(ctx, start)
	if err != nil {
		return nil, err
	}
	result := newResult(p, start.bases)
	result.Bundle = j.Bundle
	result.Dir, err = j.write(ctx, writer, bundle, p)
	if err != nil {
		return nil, err
	}
	if j.Store.Sealed {
		keepBases(ctx, writer, j.Ref, start.bases)
		j.sealOldVersions(ctx, writer)
	}
	result.Notes = j.Notes
	return result, nil
}

func (j *Job) build(ctx context.Context, from start) (*pack.Pack, error) {
	d := from.draft
	if j.Restore == nil && j.MemberChange == nil {
		if err := j.edit(ctx, from); err != nil {
			return nil, err
		}
	}
	if j.Restore != nil && len(from.bases) > 0 {
		if err := j.chooseSecrets(from); err != nil {
			return nil, err
		}
	}
	sources := packsOf(from.bases)
	if j.Changes.From != nil {
		sources = append(sources, j.Changes.From.Pack)
	}
	if err := keepBound(d, sources, j.Changes.DropBind, j.note); err != nil {
		return nil, err
	}
	d.Manifest.Project, d.Manifest.Environment = j.Ref.Project, j.Ref.Environment
	d.Author, d.Message = authorName(), j.Message
	p, err := from.build(d)
	if err != nil {
		return nil, fmt.Errorf("cannot pack %v: %w", j.Ref, err)
	}
	d.SkillFiles = nil // p has them, and may free them
	if err := checkTexts(p, j.Key); err != nil {
		return nil, err
	}
	if !j.Store.Sealed { // every skill is about to be written in plaintext
		return p, checkSkills(p, j.Key)
	}
	return p, checkSkills(p, j.Key, from.bases...)
}

func (j *Job) edit(ctx context.Context, from start) (err error) {
	d := from.draft
	if j.Changes.empty() && j.Bundle == "" && len(d.Credentials) == 0 && len(from.bases) < 2 && !j.OnlyPublished {
		return errNothingToPack("no change was asked for")
	}
	if len(from.bases) == 0 && len(j.FirstHarnesses) > 0 {
		d.Manifest.SetHarnesses(j.FirstHarnesses)
	}
	d.Asked = j.Changes.asked()
	if copied := j.Changes.From; copied.isOf(j.Ref) {
		d.CopiedFrom = copied.Pack
	}
	if err := j.Changes.apply(d, j.note); err != nil {
		return err
	}
	bindings := d.Bindings()
	d.Credentials, err = j.capture(ctx, *d)
	if err != nil {
		return err
	}
	// An empty placeholder would win over the provider's key.
	d.Vars = slices.DeleteFunc(d.Vars, func(v pack.Var) bool {
		return v.Value.Len() == 0 && slices.ContainsFunc(d.Credentials, func(c pack.Credential) bool { return c.EnvKey == v.Name })
	})
	if err := j.Changes.refuseStandIns(d); err != nil {
		return err
	}
	if err := j.Changes.applyBindings(d, bindings, j.note); err != nil {
		return err
	}
	if len(d.Vars)+len(d.Manifest.Skills)+len(d.Credentials)+d.Context.Len() == 0 {
		return errNothingToPack("it would have no secret, skill, context or provider")
	}
	j.noteIgnoredMarks(from)
	return nil
}

// noteIgnoredMarks names the plain marks that a base had only in a manifest.
func (j *Job) noteIgnoredMarks(from start) {
	lost := pack.Env{Vars: from.draft.Vars}.Names(func(v pack.Var) bool {
		claims := func(b *Base) bool { return slices.Contains(b.pack.Manifest.IgnoredPlainKeys, v.Name) }
		return v.Mark == pack.Unmarked && slices.ContainsFunc(from.bases, claims) && !secret.IsPlain(v)
	})
	if len(lost) > 0 {
		j.note("%s", ignoredMarks(lost))
	}
}

func ignoredMarks(names []string) string {
	return fmt.Sprintf("nothing authenticates the earlier plain mark of %s; to keep it, pack with --plain NAME", message.Some(names))
}

func errNothingToPack(reason string) error {
	return message.WithHint(errors.New("nothing to pack: "+reason), "give it --from-env FILE, --set NAME, --skill DIR or --auth PROVIDER")
}

// write has the bundle ready before it stores the version, so that a bundle
// that cannot be written adds no version.
func (j *Job) write(ctx context.Context, writer *source.Writer, bundle *bundleFile, p *pack.Pack) (dir string, err error) {
	if bundle != nil {
		p.Stow()
		if err := bundle.stage(p); err != nil {
			return "", fmt.Errorf("cannot write the bundle %s: %w", j.Bundle, err)
		}
	}
	dir, err = writer.Add(ctx, p)
	if err != nil {
		return "", fmt.Errorf("cannot store %v: %w", p.Manifest, err)
	}
	if bundle != nil {
		if err := bundle.staged.Commit(); err != nil {
			return "", fmt.Errorf("%v is stored, but its bundle cannot be written: %w", p.Manifest, err)
		}
		source.InBundle(bundle.name, j.Ref).Remember(p, j.Key)
	}
	return dir, nil
}

// keepBases stores the versions that came from elsewhere, so that `log` lists them
// and `rollback` can return to them. One whose number is taken is done without.
// The version made from them is stored by now, so none becomes the newest.
func keepBases(ctx context.Context, writer *source.Writer, ref pack.Ref, bases []*Base) {
	for _, b := range bases {
		_, err := os.Lstat(writer.VersionDir(ref, b.PackVersion))
		if disk.IsAbsent(err) && b.pack.Manifest.Ref() == ref {
			_, _ = writer.Add(ctx, b.pack)
		}
	}
}

func (j *Job) sealOldVersions(ctx context.Context, writer *source.Writer) {
	sealed, problems := writer.SealAll(ctx, j.Key)
	if sealed > 0 {
		j.note("sealed %s in the local store", message.Count(sealed, "earlier version"))
	}
	for _, err := range problems {
		j.note("%v", err)
	}
}

func newResult(p *pack.Pack, bases []*Base) *Result {
	r := &Result{Summary: Describe(p), pack: p, Added: []string{}, Changed: []string{}, Removed: []string{}}
	var before *pack.Pack
	if len(bases) > 0 {
		r.Base, r.Merged, before = bases[0], bases[1:], bases[0].pack
	}
	r.Changes = pack.Diff(before, p)
	variables := map[pack.Change]*[]string{pack.Added: &r.Added, pack.Changed: &r.Changed, pack.Removed: &r.Removed}
	for _, d := range r.Changes {
		if list := variables[d.Change]; d.Kind == pack.VariableItem {
			*list = append(*list, d.Name)
		} else if d.Kind == pack.LoginItem && d.Change == pack.Changed {
			r.Recaptured = append(r.Recaptured, d.Name)
		}
	}
	return r
}
