package server

import (
	"cmp"
	"slices"
	"time"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/view"
)

// A user is a command that wants the mount. A mount stays until its last user leaves.
type user struct {
	// visit is set for an `envofs run`. All of a mount's `up`s are one user,
	// who leaves only with `down`.
	visit       bool
	fromProject bool
	harnesses   []string
	// The rest is zero where the command did not ask for anything.
	secrets view.Mode
	watch   time.Duration
	keyFile string
}

// users are those of one mount, oldest first. A list is never changed.
type users []*user

// up returns the user that stands for `envofs up` or `envofs mount`, or nil.
func (all users) up() *user {
	if i := slices.IndexFunc(all, func(u *user) bool { return !u.visit }); i >= 0 {
		return all[i]
	}
	return nil
}

// with adds the user of a request, and returns it too. packHarnesses are the default.
func (all users) with(request Request, packHarnesses []string) (users, *user) {
	u := &user{
		visit: request.Visit, fromProject: request.FromProject, harnesses: request.Harnesses,
		secrets: request.Secrets, watch: request.Watch, keyFile: request.KeyFile,
	}
	earlier := all.up()
	if request.Switch && len(u.harnesses) == 0 {
		u.harnesses = packHarnesses
	}
	switch {
	case !u.visit && earlier != nil: // a second `up` adds to the first
		u.harnesses = union(earlier.harnesses, u.harnesses)
		u.secrets = cmp.Or(u.secrets, earlier.secrets)
		u.watch = cmp.Or(u.watch, earlier.watch)
		u.keyFile = cmp.Or(u.keyFile, earlier.keyFile)
		all = all.without(earlier)
	case len(u.harnesses) > 0: // it has named its own
	case len(packHarnesses) > 0 && (!u.visit || len(all) == 0):
		u.harnesses = packHarnesses
	default:
		u.harnesses = all.harnessNames()
	}
	return slices.Concat(all, users{u}), u
}

func (all users) without(u *user) users {
	return slices.DeleteFunc(slices.Clone(all), func(other *user) bool { return other == u })
}

func union(names, more []string) []string {
	names = slices.Clone(names)
	for _, name := range more {
		if h, _ := harness.Named(name); !slices.Contains(names, h.Name) {
			names = append(names, h.Name)
		}
	}
	return names
}

func (all users) harnessNames() []string {
	names := []string{}
	for _, u := range all {
		names = union(names, u.harnesses)
	}
	return names
}

func (all users) harnesses() []harness.Harness {
	var harnesses []harness.Harness
	for _, name := range all.harnessNames() {
		h, _ := harness.Named(name)
		harnesses = append(harnesses, h)
	}
	return harnesses
}

// secrets returns the guard's mode. That of `up` or `mount` wins over a visit's.
func (all users) secrets(attached bool) view.Mode {
	up := all.up()
	switch {
	case up == nil:
		for _, visit := range all {
			if visit.secrets != "" {
				return visit.secrets
			}
		}
		return view.Closed
	case up.secrets != "":
		return up.secrets
	case attached && slices.ContainsFunc(all.harnesses(), harness.Harness.Unrecognisable):
		return view.Closed
	}
	return view.Guarded
}

func (all users) watch() time.Duration {
	if up := all.up(); up != nil {
		return up.watch
	}
	return 0
}
