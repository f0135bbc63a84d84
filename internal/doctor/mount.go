package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/view"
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

	Source source.Spec
	source.State
	RefreshErr error
	// KeyFiles are where the key lies in plaintext.
	KeyFiles []string

	// Attached is set under `up` and `run`, which make the links at Places.
	Attached bool
	Places   []workdir.Place
	// LinkErr is what went wrong when the links were last made.
	LinkErr error
	// OwnLogins judges the user's file where a provider's login is not linked.
	OwnLogins map[string]OwnLogin
	// BarredLogins says, by provider, why a login is not to be linked.
	BarredLogins map[string]error
	// DenyRules are those of the agents' own settings that cover the mount.
	DenyRules []DenyRule
	EnvFiles  []EnvFile

	Bound BoundFacts

	// LastRefused is the latest open that the guard turned away.
	LastRefused *view.OpenAttempt
	// Dynamic is set if .envo/enter needs the host's shared libraries.
	Dynamic bool
}

// Mount reports on a mounted environment.
func Mount(f Facts) Report {
	r := Report{OK: true, Subject: f.Pack.Manifest.String()}
	f.checkSource(&r)
	f.checkMembers(&r)
	for _, file := range f.KeyFiles {
		warnIfBeside(&r, file, cmp.Or(f.Source.Path, disk.CacheDir())) // a registry's packs are cached
	}
	f.checkKeys(&r)
	f.checkValues(&r)
	f.checkBound(&r)
	f.checkProviders(&r)
	f.checkSkills(&r)
	f.checkLinks(&r)
	f.checkDenyRules(&r)
	f.checkEnvFiles(&r)
	f.checkGuard(&r)
	return r
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// when gives a time, and roughly how far off it is.
func (f Facts) when(t time.Time) string {
	gap := t.Sub(f.Now).Abs()
	rough := message.Count(int(gap.Minutes()), "minute")
	switch {
	case gap < time.Minute:
		rough = "less than a minute"
	case gap >= 48*time.Hour:
		rough = message.Count(int(gap.Hours()/24), "day")
	case gap >= 2*time.Hour:
		rough = message.Count(int(gap.Hours()), "hour")
	}
	if t.After(f.Now) {
		return fmt.Sprintf("in %s (%s)", rough, timestamp(t))
	}
	return fmt.Sprintf("%s ago (%s)", rough, timestamp(t))
}

func (f Facts) checkSkills(r *Report) {
	m := f.Pack.Manifest
	if bundled := m.SkillNames(pack.Bundled); len(bundled) > 0 {
		r.add(OK, "skills", "%s: %s", message.Count(len(bundled), "skill"), message.Some(bundled))
	}
	for _, skill := range f.Pack.Skills() {
		if err := skill.Damage(); err != nil {
			r.AddError(Fail, "damaged-skill", err)
		}
	}
	r.addList(Warn, "ref-skills", m.SkillNames(pack.Referenced), "skills that are named but not bundled", "install them yourself, or "+f.howToChange("--skill DIR"))
	for _, h := range f.Harnesses {
		switch _, known := harness.Named(h.Name); {
		case !known:
			r.add(Warn, "harness", "the harness %.80q is unknown, so only the paths in .envo are served", h.Name).
				fix("mount with --harness and one of: %s", message.Some(harness.Names()))
		case h.SkillsInHome() && !f.Attached:
			r.add(Warn, "harness", "%s reads skills from %s, outside the mount", h.Name, h.SkillsDir).fix("use `envofs up`, which links them there")
		}
	}
}
