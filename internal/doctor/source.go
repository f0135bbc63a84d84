package doctor

import (
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func (f Facts) howToChange(flags string) string { return f.Source.HowToChange(f.Pack.Manifest, flags) }

func (f Facts) checkSource(r *Report) {
	r.add(OK, "source", "read from %v", f.Source)
	if f.Stale != nil {
		r.add(Warn, "cache", "this is the cached copy, last confirmed %s: %v", f.when(f.Stale.Confirmed), f.Stale.Cause).
			fix("run `envofs refresh` once the registry is back")
	}
	if f.RefreshErr != nil {
		r.add(Warn, "refresh", "the last refresh failed, so v%d stays: %v", f.Pack.Manifest.PackVersion, f.RefreshErr).Hint = hint.Of(f.RefreshErr)
	}
	if f.NewerInStore > 0 {
		check := r.add(Warn, "store", "the local store holds a newer pack, v%d", f.NewerInStore)
		if f.Source.Kind == source.Registry {
			check.fix("publish it with `envofs push %v`, then run `envofs refresh`", f.Source.Ref)
		}
	}
}

func (f Facts) checkSkills(r *Report) {
	m := f.Pack.Manifest
	if bundled := m.SkillNames(pack.Bundled); len(bundled) > 0 {
		r.add(OK, "skills", "%s: %s", english.Count(len(bundled), "skill"), english.Some(bundled))
	}
	if referenced := m.SkillNames(pack.Referenced); len(referenced) > 0 {
		r.add(Warn, "ref-skills", "skills that are named but not bundled: %s", english.Some(referenced)).
			fix("install them yourself, or %s", f.howToChange("--skill DIR"))
	}
	for _, h := range f.Harnesses {
		switch _, known := harness.Named(h.Name); {
		case !known:
			r.add(Warn, "harness", "the harness %.80q is unknown, so only the paths in .envo are served", h.Name).
				fix("mount with --harness and one of: %s", english.Some(harness.Names()))
		case h.SkillsInHome() && !f.Attached:
			r.add(Warn, "harness", "%s reads skills from %s, outside the mount", h.Name, h.SkillsDir).fix("use `envofs up`, which links them there")
		}
	}
}
