package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// An OwnLogin is what the user has at the path of a pack's login.
type OwnLogin int

// The kinds.
const (
	NoLogin     OwnLogin = iota // something that an agent cannot use
	UsableLogin                 // a login, or a file that may be one
	DeadLogin                   // a login that has expired for good
)

func (f Facts) checkProviders(r *Report) {
	variables := slices.Sorted(slices.Values(f.Pack.Env.Names(func(pack.Var) bool { return true })))
	for _, declared := range f.Pack.Manifest.Auth {
		captured := slices.ContainsFunc(f.Pack.Credentials, func(c pack.Credential) bool { return c.Provider == declared.Provider })
		if _, isVariable := slices.BinarySearch(variables, declared.EnvKey); !captured && !isVariable {
			r.add(Fail, "provider", credentialPrefix+"%s is declared, but is not in the pack", declared.Provider).Hint = f.howToCapture(declared.Provider)
		}
	}
	for _, c := range f.Pack.Credentials {
		empty := func(v pack.Var) bool { return v.Name == c.EnvKey && v.Value.Len() == 0 }
		if slices.ContainsFunc(f.Pack.Env.Vars, empty) {
			r.add(Fail, "provider", credentialPrefix+"%s is hidden by an empty %s", c.Provider, c.EnvKey).Hint = f.howToCapture(c.Provider)
		} else if c.Kind == pack.EnvKind {
			r.add(OK, "provider", "%s has its key in %s", c.Provider, c.EnvKey)
		}
	}
	for _, l := range f.Logins {
		if f.checkPlacement(r, l) {
			f.checkExpiry(r, l)
		}
	}
}

func (f Facts) howToCapture(provider string) string {
	return f.howToChange("--auth " + message.ForShell(provider))
}

// checkPlacement reports whether an agent would be given the pack's login.
func (f Facts) checkPlacement(r *Report, l login.Login) (used bool) {
	subject := "the login of " + l.Provider
	if !view.Linkable(l.TargetPath) {
		r.add(f.ifAttached(Fail), "provider", "%s is skipped, because its path %q is relative", subject, l.TargetPath).Hint = f.howToCapture(l.Provider + "=~/PATH")
		return false
	}
	if err := f.BarredLogins[l.Provider]; err != nil {
		r.AddError(Warn, "provider", fmt.Errorf("%s is not linked: %w", subject, err))
		return false
	}
	if !f.Attached {
		r.add(Warn, "provider", "%s is served in .envo/secrets/auth, but not linked at %s", subject, l.TargetPath).
			fix("`envofs up` and `envofs run` link it there, and so does .envo/enter in a container")
		return true
	}
	i := slices.IndexFunc(f.Places, func(p workdir.Place) bool { return p.Target == view.LoginTarget(l.Provider) })
	state := workdir.Free
	if i >= 0 {
		state = f.Places[i].State
	}
	usersOwn := state == workdir.Taken || state == workdir.Displaceable
	switch own := f.OwnLogins[l.Provider]; {
	case state == workdir.Linked:
		r.add(OK, "provider", "%s is linked at %s", subject, l.TargetPath)
		return true
	case state == workdir.Shared:
		r.add(OK, "provider", "%s at %s is served by another mount", subject, l.TargetPath)
	case usersOwn && own == UsableLogin:
		r.add(Warn, "provider", "%s at %s is your own, and is plaintext on disk", subject, l.TargetPath).
			fix("to use the pack's instead, move that file away and run `envofs up` again")
	case usersOwn && own == DeadLogin:
		r.add(Fail, "provider", "%s at %s is your own, and has expired", subject, l.TargetPath).
			fix("log in again, or run `envofs up` again, which puts the pack's in its place if that is live")
		return !l.Live(f.Now)
	case usersOwn:
		r.add(Fail, "provider", "%s is not in place: something of yours is at %s, and is no usable login", subject, l.TargetPath).
			fix("move it away and %s", f.howToRelink())
	default:
		r.add(Fail, "provider", "%s is not in place at %s", subject, l.TargetPath).Hint = f.howToRelink()
	}
	return false
}

func (f Facts) checkExpiry(r *Report, l login.Login) {
	if l.Expires.IsZero() && l.Problem == nil {
		return
	}
	level, state := OK, "expires "+f.when(l.Expires)
	expired := !l.Expires.IsZero() && !l.Expires.After(f.Now)
	if expired {
		state = "expired " + f.when(l.Expires)
	}
	fix := "log in again where the pack is made, and " + f.howToCapture(l.Provider)
	switch {
	case l.Problem != nil:
		level, state = Warn, fmt.Sprintf("%s, and cannot be renewed: %v", state, l.Problem)
		fix = cmp.Or(message.HintOf(l.Problem), fix)
	case l.Renewable:
		r.add(OK, "expiry", "the token of %s %s, and is renewed when it is used; if it is refused early, `envofs refresh --renew` renews it now", l.Provider, state)
		return
	case !expired:
		r.add(OK, "expiry", "the token of %s %s, and is not renewable", l.Provider, state)
		return
	}
	if expired {
		level = f.ifAttached(Fail)
	}
	r.add(level, "expiry", "the token of %s %s", l.Provider, state).Hint = fix
}

// ifAttached returns level under `up` and `run`, which promise a login that
// works. `mount` only serves the file, and so only warns.
func (f Facts) ifAttached(level Level) Level {
	if f.Attached {
		return level
	}
	return Warn
}
