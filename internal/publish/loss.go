package publish

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/pack"
)

// mayReplace says what would be lost if next replaced current at ref. What a
// descendant leaves out, its author left out on purpose.
func mayReplace(next, current *pack.Pack, ref pack.Ref) error {
	ours, theirs := next.Manifest, current.Manifest
	if ours.Ref() == theirs.Ref() && ours.DescendsFrom(theirs) {
		return nil
	}
	var losses []string
	lose := func(format string, names []string) {
		if len(names) > 0 {
			losses = append(losses, fmt.Sprintf(format, strings.Join(names, ", ")))
		}
	}
	lose("drop secrets (%s)", without(varNames(current), varNames(next)))
	lose("drop skills (%s)", without(skillNames(current), skillNames(next)))
	lose("drop logins (%s)", without(loginNames(current), loginNames(next)))
	// Two packs made from one version may each hold a rotation that the other
	// lacks. Without a lineage, as from envo, a new value is just a new value.
	if forked := len(without(ours.Lineage, theirs.Lineage)) < len(ours.Lineage); forked {
		lose("overwrite values (%s)", changedVars(next, current))
	}
	if ours.OlderThan(theirs) {
		losses = append(losses, "go back to an older pack, which live mounts refuse")
	}
	if len(losses) == 0 {
		return nil
	}
	return hint.With(
		fmt.Errorf("%v was not made from the registry's %v, and pushing it would %s", ours, theirs, strings.Join(losses, ", and ")),
		"make your change again with `envofs pack %v --base registry`, or replace the registry's version with --force", ref)
}

func without(names, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

func varNames(p *pack.Pack) []string { return p.Env.Names(func(pack.Var) bool { return true }) }

func skillNames(p *pack.Pack) []string {
	return append(p.Manifest.SkillNames(pack.Bundled), p.Manifest.SkillNames(pack.Referenced)...)
}

// loginNames leaves out providers whose credential is a variable.
func loginNames(p *pack.Pack) (names []string) {
	for _, credential := range p.Credentials {
		if credential.Kind != pack.EnvKind {
			names = append(names, credential.Provider)
		}
	}
	return names
}

func changedVars(next, current *pack.Pack) []string {
	sums := map[string]uint64{}
	for _, v := range next.Env.Vars {
		sums[v.Name] = v.Value.Sum()
	}
	return current.Env.Names(func(v pack.Var) bool {
		sum, kept := sums[v.Name]
		return kept && sum != v.Value.Sum()
	})
}
