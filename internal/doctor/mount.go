package doctor

import (
	"fmt"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// Facts are what a server knows of its mount. A report is made of these
// alone, so making one decrypts nothing and calls no one.
type Facts struct {
	Now       time.Time
	Pack      *pack.Pack
	Logins    []login.Login
	Harnesses []harness.Harness

	Source       source.Spec
	Stale        *registry.Stale
	NewerInStore int
	RefreshErr   error

	// Attached is set under `up` and `run`, which make the links at Places.
	Attached  bool
	Places    []workdir.Place
	PlacesErr error

	LastRefused *guard.Event
}

// Mount reports on a mounted environment.
func Mount(f Facts) Report {
	r := Report{OK: true, Subject: f.Pack.Manifest.String()}
	f.checkSource(&r)
	f.checkKeys(&r)
	f.checkValues(&r)
	f.checkProviders(&r)
	f.checkSkills(&r)
	f.checkLinks(&r)
	f.checkGuard(&r)
	return r
}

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

func (f Facts) checkGuard(r *Report) {
	if e := f.LastRefused; e != nil {
		r.add(Warn, "guard", "%s (pid %d) was refused %s at %s, because %s", e.Program, e.PID, e.File, timestamp(e.Time), e.Refusal).
			fix("give a command the values with `envofs run -c %s`; whoever mounts decides who reads the files, with --secrets", quote.Shell(`command "$NAME"`))
	}
	if crypto.LockRefused() {
		r.add(Warn, "memory", "the kernel would not lock all secrets in memory, so one that is open could be swapped out").
			fix("raise the limit with `ulimit -l 8192`, and mount again")
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// when gives a time, and roughly how far off it is.
func (f Facts) when(t time.Time) string {
	gap := t.Sub(f.Now).Abs()
	rough := english.Count(int(gap.Minutes()), "minute")
	if gap < time.Minute {
		rough = "less than a minute"
	} else if gap >= 48*time.Hour {
		rough = english.Count(int(gap.Hours()/24), "day")
	} else if gap >= 2*time.Hour {
		rough = english.Count(int(gap.Hours()), "hour")
	}
	if t.After(f.Now) {
		return fmt.Sprintf("in %s (%s)", rough, timestamp(t))
	}
	return fmt.Sprintf("%s ago (%s)", rough, timestamp(t))
}
