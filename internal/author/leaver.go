package author

import (
	"iter"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// remove takes a member out of the next version's list, and notes what is left to do.
func (j *Job) remove(s *signing) (err error) {
	leaver, _ := s.list.Named(j.MemberChange.Remove)
	had := j.versionsAtHand(s)
	s.list, err = s.list.Remove(j.MemberChange.Remove, s.keys, keptStatements(leaver, s.sources, had)...)
	if err != nil {
		return err
	}
	if shared, found := s.list.SharedKey(); found {
		j.note("the member %s is the key that sealed %v before it had members; if %s ever held that key, remove %[1]s too", shared.Name, j.Ref, leaver.Name)
	}
	if leaver.Role == members.Writer {
		j.note("once this is published, run `envofs init` in each project to renew its trust line; by the old one, a new machine would still take a version from %s", leaver.Name)
	}
	if j.MemberChange.NoRotation {
		s.harmless = leaver.Name
		return nil
	}
	s.exposed = exposedTo(leaver, s.list, had)
	j.noteOtherEnvironments(s.exposed, leaver)
	var invited []string
	caller, _ := s.list.Holding(s.keys)
	for _, m := range s.list.Members {
		if m != caller && s.list.AddedBy(m) == leaver.Name {
			invited = append(invited, m.Name)
		}
	}
	if len(invited) > 0 {
		j.note("%s added these, who stay members; remove any whose key %[1]s may hold: %s", leaver.Name, message.Some(invited))
	}
	return nil
}

// versionsAtHand yields the sources, and then the store's versions that open, newest first.
func (j *Job) versionsAtHand(s *signing) iter.Seq[*pack.Pack] {
	return func(yield func(*pack.Pack) bool) {
		for _, p := range s.sources {
			if !yield(p) {
				return
			}
		}
		versions, _ := j.Store.Versions(j.Ref) // start has read them
		for _, number := range slices.Backward(versions.Numbers) {
			p, err := pack.OpenDir(j.Store.VersionDir(j.Ref, number), listedKey{j.Key, s.list})
			if err == nil && !yield(p) {
				return
			}
		}
	}
}

// keptStatements returns the leaver's versions that the sources rest on, and those of the recent
// history, on which a colleague may have work that is not pushed. Every reader carries them, so they are few.
func keptStatements(leaver members.Member, sources []*pack.Pack, atHand iter.Seq[*pack.Pack]) (kept []members.Statement) {
	const recent = 16
	looked := 0
	for p := range atHand {
		if slices.ContainsFunc(sources, func(source *pack.Pack) bool { return source.Version.VouchesFor(p.Version) }) {
			kept = append(kept, p.StatementsBy(leaver.Identity)...)
		}
		if looked++; looked == recent {
			break
		}
	}
	return kept
}

// exposedTo returns the values that a leaver could read in some versions, any of which may come back.
func exposedTo(leaver members.Member, list *members.List, versions iter.Seq[*pack.Pack]) pack.Exposure {
	exposure := pack.Exposure{}
	isLeaver := func(m members.Member) bool { return m.Identity == leaver.Identity }
	for p := range versions {
		if p.Members != nil && slices.ContainsFunc(list.Outsiders(p.Members), isLeaver) {
			exposure.Add(p, leaver)
		}
	}
	return exposure
}

// noteOtherEnvironments tells where else in the store a leaver is a member, or knows values.
func (j *Job) noteOtherEnvironments(exposed pack.Exposure, leaver members.Member) {
	refs, _ := j.Store.Refs() // start has read the store
	for _, ref := range slices.DeleteFunc(refs, func(ref pack.Ref) bool { return ref == j.Ref }) {
		dir, _ := pack.NewestVersion(j.Store.Dir(ref))
		p, err := pack.OpenDir(dir, j.Key)
		if err != nil {
			continue // it has another key, or no version
		}
		if p.Members != nil {
			if m, stays := p.Members.Find(leaver.Identity); stays {
				j.note("%s is still a member of %v; `envofs members remove %[2]v %s` ends that", leaver.Name, ref, m.Name)
				continue
			}
		}
		if copies := exposed.Rotation(p, isSecret).Items; len(copies) > 0 {
			j.note("%v has values that %s could read here, so rotate them there too: %s", ref, leaver.Name, message.All(copies))
		}
	}
}

// A listedKey opens versions without checking the changes of its list again.
type listedKey struct {
	*crypto.Key
	list *members.List
}

func (k listedKey) Checked(string) []*members.List { return []*members.List{k.list} }
