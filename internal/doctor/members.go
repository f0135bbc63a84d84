package doctor

import (
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

// checkMembers has nothing to say of a pack with a shared key.
func (f Facts) checkMembers(r *Report) {
	list := f.Pack.Members
	if list == nil {
		return
	}
	r.add(OK, "members", "signed by %s; %s, of whom these can write: %s",
		f.Pack.Signer.Name, message.Count(len(list.Members), "member"), message.Some(list.Writers()))
	rotation, err := f.Pack.Rotation()
	if err != nil {
		r.AddError(Warn, "rotate", err)
	}
	if warning := rotation.Warning(); warning != "" {
		r.add(Warn, "rotate", "%s", warning).fix("replace each where it was issued; then, as a writer, %s", f.howToChange("--set NAME"))
	}
	if f.Standing.FirstSight {
		r.add(Warn, "first-sight", "%s", source.FirstSightNote(f.Pack)).
			fix("compare it with a writer's `envofs members list`; `envofs init` puts it in envofs.toml, which vouches for it on every machine")
	}
	if removed := list.WritersRemovedSince(f.Source.Trust); len(removed) > 0 {
		r.add(Warn, "trust", "by the trust line, a new machine would still take a version from: %s", message.Some(removed)).
			fix("put this in envofs.toml: trust = %q", f.Pack.Trust())
	}
	if f.Standing.Outdated {
		r.add(Warn, "outdated-members", "this machine has seen a change of members that v%d lacks", f.Pack.Version.Number).
			fix("ask whoever made the change to publish it here, then run `envofs refresh`")
	}
	if f.Standing.Unpinned && f.Source.Trust == "" {
		r.add(Warn, "unpinned", "the members cannot be recorded, so each new mount takes whichever it is offered").
			fix("set XDG_STATE_HOME to a directory that you can write to, or give the trust line with --trust")
	}
	if name := f.Standing.Replaced; name != "" {
		r.add(Warn, "shared-key", "the member %s is a key that you have replaced, and whoever shares it has that member's rights", name).
			fix("once everyone is a member with their own, run `envofs members remove %s %s`", list.Environment, name)
	}
}
