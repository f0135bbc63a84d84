package workdir

import (
	"fmt"
	"maps"
	"slices"

	"github.com/envofs/envofs/internal/message"
)

// sync makes the links that r lacks, and removes those that are no longer wanted.
// It goes on after a step that it adds to failed. After an error, nothing was done.
func (r *record) sync(links []Link, failed *failures) error {
	unwanted, unwantedShared := maps.Clone(r.Links), maps.Clone(r.SharedLinks)
	var toLink []Place
	var toShare []Link
	var ours []string
	for _, p := range r.survey(links) {
		recorded := r.Links[p.Real] != "" || r.SharedLinks[p.Real] != ""
		if p.State == Taken || p.State == Linked && !recorded {
			continue // it is the user's
		}
		ours = append(ours, p.Real)
		delete(unwanted, p.Real)
		delete(unwantedShared, p.Real)
		switch {
		case p.outside && (p.needsLink() || !recorded):
			toShare = append(toShare, p.Link)
			r.SharedLinks[p.Real] = p.text
		case p.needsLink():
			toLink = append(toLink, p)
			r.Links[p.Real] = p.text
			r.promise(p)
		}
	}
	r.mustAskGit = r.mustAskGit || len(toLink)+len(toShare) > 0
	blocks := r.promiseGit(append([]string{r.Mountpoint}, ours...))
	if err := r.save(); err != nil {
		return err
	}

	for _, file := range r.Excludes {
		failed.add(r.writeBlock(file, blocks[file]))
	}
	r.updateIgnoreFiles(ours, failed)
	failed.add(r.editWorktreeLock(true))
	for _, p := range toLink {
		failed.add(r.link(p))
	}
	dropLinks(unwanted, r.Links, r.unlink, failed)
	r.tidy(append(r.paths(), r.Mountpoint))
	if len(toShare)+len(unwantedShared) > 0 {
		failed.add(r.withShared(func(s *sharedChanges) {
			s.linkAll(r, toShare, failed)
			dropLinks(unwantedShared, r.SharedLinks, s.release, failed)
			failed.add(r.save()) // before another workdir could hand it a link that it no longer wants
		}))
	}
	failed.add(r.save())
	return nil
}

// dropLinks calls drop for each of some links, and takes those that it dropped out of all.
func dropLinks(some, all map[string]string, drop func(path, text string) error, failed *failures) {
	for path, text := range some {
		err := drop(path, text)
		failed.add(err)
		if err == nil {
			delete(all, path)
		}
	}
}

// undo takes back all that r did, once its mount is gone. With an ending, a
// record that has a note stays in the journal, so that the user can be told.
func (r *record) undo(ending *Ending) error {
	if r.version1 {
		unlock, err := lockVersion1()
		if err != nil {
			return err
		}
		defer unlock()
	}
	var failed failures
	dropLinks(r.Links, r.Links, r.unlink, &failed)
	r.clearGit(&failed)
	r.tidy(slices.Collect(maps.Keys(r.Links)))
	finish := func() {
		if len(failed) > 0 {
			return // the record stays, for another try
		}
		r.Excludes, r.WorktreeLock, r.Ended = nil, "", ending
		if ending != nil && r.Note != nil {
			failed.add(r.save())
		} else {
			failed.add(r.forget())
		}
	}
	if r.usesShared() {
		failed.add(r.withShared(func(s *sharedChanges) {
			dropLinks(r.SharedLinks, r.SharedLinks, s.release, &failed)
			if len(failed) == 0 {
				r.Excludes = nil
			}
			failed.add(s.settle(r)) // while a record still says that it has to be done
			finish()
		}))
	} else {
		finish()
	}
	if len(failed) == 0 {
		return nil
	}
	err := fmt.Errorf("%s is unmounted, but not as it was found: %s", r.Dir, failed.err().Error())
	if next := message.HintOf(failed[0]); next != "" {
		return message.WithHint(err, "%s", next)
	}
	return message.WithHint(err, "put that right, and run `envofs down %s`", message.ForShell(r.Dir))
}

// failures are the steps that went wrong while the others went on.
type failures []error

func (f *failures) add(err error) {
	if err != nil {
		*f = append(*f, err)
	}
}

func (f failures) err() error {
	if len(f) == 0 {
		return nil
	}
	if len(f) == 1 {
		return f[0]
	}
	return fmt.Errorf("%w (and %d more)", f[0], len(f)-1)
}
