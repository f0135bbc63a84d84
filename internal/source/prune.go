package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// An Environment is what a store shows of one ref without a key.
type Environment struct {
	Ref      string          `json:"ref"`
	Versions []StoredVersion `json:"versions"` // oldest first
}

// A StoredVersion is one version of an Environment.
type StoredVersion struct {
	PackVersion int    `json:"packVersion"`
	CreatedAt   string `json:"createdAt,omitempty"`
	// Pushed is set if this machine has seen the version, or one that was made
	// from it, in a registry.
	Pushed bool `json:"pushed"`
	Sealed bool `json:"sealed"`
}

// Describe lists the versions of each ref that has any.
func (s PackStore) Describe(refs []pack.Ref) ([]Environment, error) {
	pushed, environments := pushedVersions(), []Environment{}
	for _, ref := range refs {
		environment, err := s.describe(ref, pushed)
		if err != nil {
			return nil, err
		}
		if len(environment.Versions) > 0 {
			environments = append(environments, environment)
		}
	}
	return environments, nil
}

func (s PackStore) describe(ref pack.Ref, pushed []pack.Version) (Environment, error) {
	versions, err := s.Versions(ref)
	environment := Environment{Ref: ref.String()}
	environment.Versions = make([]StoredVersion, len(versions.Numbers))
	_ = crypto.InParallel(len(versions.Numbers), func(i int) error { // no job fails
		number := versions.Numbers[i]
		dir := s.VersionDir(ref, number)
		v, unreadable := pack.PeekVersion(dir)
		isPushed := unreadable == nil && slices.ContainsFunc(pushed, func(latest pack.Version) bool { return latest.Includes(v) })
		environment.Versions[i] = StoredVersion{number, v.CreatedAt, isPushed, pack.IsSealed(dir)}
		return nil
	})
	return environment, err
}

// Pruned tells what Prune deleted.
type Pruned struct {
	// Versions are named as REF@N. Unpushed are those of them that were not pushed.
	Versions []string `json:"versions"`
	Unpushed []string `json:"unpushed"`
	// Skills counts the sealed skills that no version holds any more.
	Skills int `json:"skills"`
}

// Prune deletes all but the newest keep versions of each ref, and the skills that
// only they hold. Unless force is set, it deletes nothing if one is not pushed.
func (s PackStore) Prune(ctx context.Context, refs []pack.Ref, keep int, force bool) (Pruned, error) {
	pruned := Pruned{Versions: []string{}, Unpushed: []string{}}
	w, err := s.Lock(ctx)
	if err != nil {
		return pruned, fmt.Errorf("cannot lock the store: %w", err)
	}
	defer w.Close()
	pushed, doomed, used := pushedVersions(), map[pack.Ref][]int{}, map[pack.Ref]map[string]bool{}
	for _, ref := range refs {
		environment, err := s.describe(ref, pushed)
		if err != nil {
			return pruned, err
		}
		if _, err := os.Stat(s.Dir(ref)); err != nil {
			return pruned, message.WithHint(fmt.Errorf("the local store has no %v", ref), "`envofs ls` lists what it has")
		}
		firstKept := max(0, len(environment.Versions)-keep)
		used[ref], err = s.skillsHeldBy(ref, environment.Versions[firstKept:])
		if err != nil {
			return pruned, err
		}
		for _, v := range environment.Versions[:firstKept] {
			name := fmt.Sprintf("%v@%d", ref, v.PackVersion)
			doomed[ref] = append(doomed[ref], v.PackVersion)
			pruned.Versions = append(pruned.Versions, name)
			if !v.Pushed {
				pruned.Unpushed = append(pruned.Unpushed, name)
			}
		}
	}
	if len(pruned.Unpushed) > 0 && !force {
		return pruned, message.WithHint(errors.New("nothing was deleted, since these versions are not pushed: "+message.Some(pruned.Unpushed)),
			"push first or, if you have no registry, add --force to delete them for good")
	}
	for _, ref := range refs {
		skills, err := w.remove(ref, doomed[ref], used[ref])
		if err != nil {
			return pruned, fmt.Errorf("cannot prune %v: %w", ref, err)
		}
		pruned.Skills += skills
	}
	return pruned, nil
}

// skillsHeldBy returns the names of the sealed skills that these versions need.
func (s PackStore) skillsHeldBy(ref pack.Ref, versions []StoredVersion) (map[string]bool, error) {
	names := map[string]bool{}
	for _, v := range versions {
		if !v.Sealed {
			continue
		}
		dir := s.VersionDir(ref, v.PackVersion)
		header, err := pack.ReadSealedHeader(dir)
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("nothing was deleted, since %v@%d cannot be read: %w", ref, v.PackVersion, err),
				"if that version is damaged, move %s out of the store", message.ForShell(dir))
		}
		for _, name := range header.Skills {
			names[name] = true
		}
	}
	return names, nil
}

// remove deletes versions, each of which goes whole, and then the skills that are not used.
func (w *Writer) remove(ref pack.Ref, numbers []int, used map[string]bool) (skills int, err error) {
	defer w.tidy(ref)
	staging := filepath.Join(w.Dir(ref), stagingDir)
	for _, number := range numbers {
		if err := os.RemoveAll(staging); err != nil {
			return 0, err
		}
		if err := os.Rename(w.VersionDir(ref, number), staging); err != nil {
			return 0, err
		}
	}
	// A version that a power cut brought back would otherwise lack its skills.
	if err := disk.Sync(w.Dir(ref)); err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(w.skillsDir(ref))
	if err != nil && !disk.IsAbsent(err) {
		return 0, err
	}
	for _, entry := range entries {
		if used[entry.Name()] {
			continue
		}
		if err := os.Remove(filepath.Join(w.skillsDir(ref), entry.Name())); err != nil {
			return skills, err
		}
		skills++
	}
	return skills, nil
}
