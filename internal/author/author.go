// Package author makes the next version of a pack, and describes a version
// without its values.
package author

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/store"
	"github.com/envofs/envofs/pack"
)

// A Job is one run of `envofs pack`.
type Job struct {
	Ref     pack.Ref
	Key     *crypto.Key
	Store   string // a directory of PROJECT/ENV/vN
	Changes Changes
	// Published is the registry's version, if there is one to consider.
	Published *pack.Pack
	// PreferPublished starts from Published whatever the store holds.
	PreferPublished bool
	// Bundle, if set, is a file that also gets the new version.
	Bundle string
}

// A Result tells what a Job made.
type Result struct {
	Summary
	Dir    string `json:"dir"`
	Bundle string `json:"bundle,omitempty"`
	// Base is the version that the changes were merged into, or nil.
	Base *Base `json:"base"`
	// These name the secrets that differ from the base.
	Added   []string `json:"added"`
	Changed []string `json:"changed"`
	Removed []string `json:"removed"`
	// Recaptured names the providers whose credential differs from the base's.
	Recaptured []string `json:"recaptured,omitempty"`
}

// Run merges the changes into the newest version and stores the result. It
// holds the store's lock from reading the one to writing the other.
func (j Job) Run(ctx context.Context) (*Result, error) {
	writer, err := store.Lock(ctx, j.Store)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot lock the store: %w", err), "name a directory that you can write to with --store")
	}
	defer writer.Close()
	versions, err := writer.Versions(j.Ref)
	if err != nil {
		return nil, err
	}
	base, err := j.base(versions.Newest)
	if err != nil {
		return nil, err
	}
	draft := j.draft(base, versions.Highest)
	before, credentials := slices.Clone(draft.Vars), slices.Clone(draft.Credentials)
	p, err := j.build(ctx, draft)
	if err != nil {
		return nil, err
	}
	result := &Result{Summary: Describe(p), Bundle: j.Bundle, Base: base}
	result.compare(before, p.Env.Vars)
	for _, c := range p.Credentials {
		if slices.ContainsFunc(credentials, func(old pack.Credential) bool { return old.Provider == c.Provider && old.Data.Sum() != c.Data.Sum() }) {
			result.Recaptured = append(result.Recaptured, c.Provider)
		}
	}
	result.Dir, err = j.write(ctx, writer, p)
	return result, err
}

func (j Job) build(ctx context.Context, draft pack.Draft) (p *pack.Pack, err error) {
	if j.Changes.empty() && j.Bundle == "" && len(draft.Credentials) == 0 {
		return nil, errNothingToPack("no change was asked for")
	}
	if err := j.Changes.apply(&draft); err != nil {
		return nil, err
	}
	if draft.Credentials, err = j.capture(ctx, draft); err != nil {
		return nil, err
	}
	// An empty placeholder would win over the provider's key.
	draft.Vars = slices.DeleteFunc(draft.Vars, func(v pack.Var) bool {
		return v.Value.Len() == 0 && slices.ContainsFunc(draft.Credentials, func(c pack.Credential) bool { return c.EnvKey == v.Name })
	})
	if len(draft.Vars)+len(draft.Manifest.Skills)+len(draft.Credentials) == 0 {
		return nil, errNothingToPack("it would have no secret, skill or provider")
	}
	if p, err = draft.Build(j.Key); err != nil {
		return nil, fmt.Errorf("cannot pack %v: %w", j.Ref, err)
	}
	return p, checkSkills(p.SkillFiles(), p, j.Key)
}

func errNothingToPack(reason string) error {
	return hint.With(errors.New("nothing to pack: "+reason), "give it --from-env FILE, --set NAME, --skill DIR or --auth PROVIDER")
}

// write has the bundle ready before it stores the version, so that a bundle
// that cannot be written adds no version.
func (j Job) write(ctx context.Context, writer *store.Writer, p *pack.Pack) (dir string, err error) {
	var bundle *renameio.PendingFile
	if j.Bundle != "" {
		if bundle, err = stageBundle(j.Bundle, p, j.Key); err != nil {
			return "", fmt.Errorf("cannot write the bundle %s: %w", j.Bundle, err)
		}
		defer bundle.Cleanup() //nolint:errcheck // an earlier error says more
	}
	if dir, err = writer.Add(ctx, p); err != nil {
		return "", fmt.Errorf("cannot store %v: %w", p.Manifest, err)
	}
	if bundle != nil {
		if err := bundle.CloseAtomicallyReplace(); err != nil {
			return "", fmt.Errorf("%v is stored, but its bundle cannot be written: %w", p.Manifest, err)
		}
	}
	return dir, nil
}

func (r *Result) compare(before, after []pack.Var) {
	old := map[string]uint64{}
	for _, v := range before {
		old[v.Name] = v.Value.Sum()
	}
	r.Added, r.Changed = []string{}, []string{}
	for _, v := range secrets(after) {
		if sum, ok := old[v.Name]; !ok {
			r.Added = append(r.Added, v.Name)
		} else if sum != v.Value.Sum() {
			r.Changed = append(r.Changed, v.Name)
		}
	}
	r.Removed = pack.Env{Vars: secrets(after)}.Missing(pack.Env{Vars: before}.Names(func(pack.Var) bool { return true }))
}

// secrets returns those of vars that secrets.enc holds.
func secrets(vars []pack.Var) []pack.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v pack.Var) bool { return v.FromAuth })
}
