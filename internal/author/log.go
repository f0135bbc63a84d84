package author

import (
	"context"
	"fmt"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A LogEntry describes one version in the local store.
type LogEntry struct {
	Ref string `json:"ref"`
	source.StoredVersion
	ID     pack.ID `json:"id,omitzero"`
	Author string  `json:"author,omitempty"`
	// Signed is set if Author is the name of the member whose signature was checked.
	Signed  bool              `json:"signed"`
	Message string            `json:"message,omitempty"`
	Changes []pack.Difference `json:"changes"`
	// Error says why the version does not open, if it does not.
	Error string `json:"error,omitempty"`
}

// Log describes the stored versions of ref, newest first. The changes of each are
// those since the nearest earlier one that it was made from.
func Log(ctx context.Context, ref pack.Ref, key *crypto.Key) ([]LogEntry, error) {
	environments, err := source.LocalStore().Describe([]pack.Ref{ref})
	if err != nil {
		return nil, err
	}
	spec := source.InStore(ref)
	if len(environments) == 0 {
		_, err := source.Open(ctx, spec, key, nil) // says that there is none, and how to make one
		return nil, err
	}
	const remembered = 8 // earlier versions; a fork is seldom longer
	var entries []LogEntry
	var earlier []*pack.Pack // newest first
	for _, v := range environments[0].Versions {
		entry := LogEntry{Ref: ref.String(), StoredVersion: v, Changes: []pack.Difference{}}
		spec.Number = v.PackVersion
		var offer *source.Offer
		offer, err = source.Open(ctx, spec, key, nil)
		if err != nil {
			entry.Error = err.Error()
			entries = append(entries, entry)
			continue
		}
		p := offer.Pack
		p.Stow()
		entry.ID, entry.Author, entry.Message = p.Version.ID, p.Author, p.Message
		entry.Signed = p.Members != nil
		precedes := func(old *pack.Pack) bool { return !p.Version.HasLineage() || p.Version.Includes(old.Version) }
		if i := slices.IndexFunc(earlier, precedes); i >= 0 {
			entry.Changes = diffWithMembers(earlier[i], p)
		} else {
			entry.Changes = p.OwnChanges()
		}
		entries = append(entries, entry)
		earlier = slices.Insert(earlier[:min(len(earlier), remembered-1)], 0, p)
	}
	slices.Reverse(entries)
	if len(earlier) == 0 { // no version opens, as with a wrong key
		return entries, err
	}
	return entries, nil
}

// A Difference is an item that differs between two packs.
type Difference struct {
	pack.Difference
	// Files is set for a bundled skill.
	Files []pack.FileDifference `json:"files,omitempty"`
}

// Diff is pack.Diff, with the members, and the files of each skill that differs.
func Diff(from, to *pack.Pack) ([]Difference, error) {
	differences := []Difference{}
	for _, d := range diffWithMembers(from, to) {
		difference := Difference{Difference: d}
		if d.Kind == pack.SkillItem {
			var err error
			difference.Files, err = pack.DiffFiles(from.Skill(d.Name), to.Skill(d.Name))
			if err != nil {
				return nil, fmt.Errorf("cannot compare the skills: %w", err)
			}
		}
		differences = append(differences, difference)
	}
	return differences, nil
}
