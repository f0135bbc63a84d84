package doctor

import (
	"path"

	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/workdir"
)

func (f Facts) howToRelink() string {
	return "run `envofs up " + f.Source.Command() + "` in the workdir again"
}

func (f Facts) checkLinks(r *Report) {
	if !f.Attached {
		return
	} else if f.PlacesErr != nil {
		r.AddError(Warn, "links", f.PlacesErr)
		return
	}
	var linked int
	var lost, shared, clashes []string
	for _, p := range f.Places {
		switch {
		case p.Role == workdir.LoginRole:
		case p.State == workdir.Linked:
			linked++
		case p.State == workdir.Free, p.State == workdir.Abandoned:
			lost = append(lost, p.Path)
		case p.State == workdir.Shared:
			shared = append(shared, p.Path)
		case p.Role == workdir.ContextRole:
			r.add(Warn, "clash", "%s is your own and stays as it is%s", p.Path, f.notice())
		case p.Role == workdir.EnvFileRole:
			r.add(Warn, "plaintext", "%s is not ours and stays: it is plaintext on disk, and may differ from the pack", p.Path).
				fix("if `envo up` left it there, delete it and %s", f.howToRelink())
		case p.Role == workdir.EntryRole && path.Base(p.Path) == "state.json": // every author has one
		default:
			clashes = append(clashes, p.Path)
		}
	}
	r.add(OK, "links", "%s in place", english.Count(linked, "link"))
	if len(lost) > 0 {
		r.add(Fail, "lost-links", "links that are missing: %s", english.Some(lost)).Hint = f.howToRelink()
	}
	if len(shared) > 0 {
		r.add(Warn, "shared-links", "these lead to another workdir's mount until that is down: %s", english.Some(shared))
	}
	if len(clashes) > 0 {
		r.add(Warn, "clash", "these were there first, and stay in place of the pack's: %s", english.Some(clashes)).
			fix("to use the pack's, move them away and %s", f.howToRelink())
	}
}

// notice says how an agent learns of the environment without a context file of ours.
func (f Facts) notice() string {
	var paths []string
	for _, p := range f.Places {
		if p.Role == workdir.NoticeRole && p.State == workdir.Linked {
			paths = append(paths, p.Path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	return "; the agent learns of the environment through " + english.Some(paths)
}
