package doctor

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

func (f Facts) howToRelink() string {
	return "run `envofs up " + f.Source.Command() + "` in the workdir again"
}

func (f Facts) checkLinks(r *Report) {
	if !f.Attached {
		return
	}
	var linked int
	var lost, shared, clashes []string
	for _, p := range f.Places {
		switch {
		case path.Dir(p.Target) == view.LoginsDir: // checkProviders has these
		case p.State == workdir.Linked:
			linked++
		case p.State == workdir.Free, p.State == workdir.Abandoned:
			lost = append(lost, p.Path)
		case p.State == workdir.Shared:
			shared = append(shared, p.Path)
		case p.Target == view.EnvFile:
			r.add(Warn, "plaintext", "%s is not ours and stays: it is plaintext on disk, and may differ from the pack", p.Path).
				fix("if `envo up` left it there, delete it and %s", f.howToRelink())
		case p.Target == "state.json": // every author who uses envo has one
		default:
			clashes = append(clashes, p.Path)
		}
	}
	r.add(OK, "links", "%s in place", message.Count(linked, "link"))
	if f.LinkErr != nil {
		r.add(Warn, "links", "%v", f.LinkErr).Hint = cmp.Or(message.HintOf(f.LinkErr), "put that right, and run `envofs refresh`")
	}
	r.addList(Fail, "lost-links", lost, "links that are missing", f.howToRelink())
	r.addList(Warn, "shared-links", shared, "these lead to another workdir's mount until that is down", "")
	r.addList(Warn, "clash", clashes, "these were there first, and stay in place of the pack's", "to use the pack's, move them away and "+f.howToRelink())
	f.checkGitSeesNoLink(r)
}

// checkGitSeesNoLink warns once for each .gitignore that lacks lines.
func (f Facts) checkGitSeesNoLink(r *Report) {
	paths, lines := map[string][]string{}, map[string][]string{}
	for _, p := range f.Places {
		if dir := path.Dir(p.Path); p.IgnoreLine != "" {
			paths[dir] = append(paths[dir], p.Path)
			lines[dir] = append(lines[dir], "`"+p.IgnoreLine+"`")
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(paths)) {
		r.add(Warn, "git", "git would commit these links: %s", message.Some(paths[dir])).
			fix("end %s/.gitignore with a line for each (%s), and run `envofs refresh`", dir, message.Some(lines[dir]))
	}
}
