package author

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// A SecretsChoice says which secrets, logins and bindings a rollback ends up with.
type SecretsChoice int

// The choices.
const (
	AskAboutSecrets SecretsChoice = iota // stop if the old ones would undo a rotation or a protection by the way
	OldSecrets
	CurrentSecrets
)

// chooseSecrets acts on the job's choice, in a draft that has the restored content.
func (j *Job) chooseSecrets(from start) error {
	latest := from.bases[0]
	current, old := latest.pack, j.Restore.Manifest.PackVersion
	undone, dropped := secretChanges(current, j.Restore)
	switch {
	case j.Secrets != OldSecrets && len(undone)+len(dropped) > 0 && latest.doubted:
		return message.WithHint(fmt.Errorf("the secrets of %v may have changes by a writer who has been removed", latest),
			"settle that first with `envofs pack %v` and the same --registry or --bundle, or add --old-secrets to have those of v%d again", j.Ref, old)
	case j.Secrets == CurrentSecrets:
		from.draft.Keep(slices.Concat(undone, dropped), current)
	case len(undone) == 0:
	case j.Secrets == AskAboutSecrets && (from.forked || !undoesOneThing(current, j.Restore)):
		return message.WithHint(fmt.Errorf("going back to v%d would also undo later changes to secrets: %s", old, message.Some(undone)),
			"add --keep-secrets to go back in all else, or --old-secrets to have those of v%d again", old)
	default:
		j.note("these are as in v%d again: %s%s", old, message.Some(undone), j.wayBackTo(current))
	}
	return nil
}

// wayBackTo is empty where the store has another version under p's number.
func (j *Job) wayBackTo(p *pack.Pack) string {
	if stored, err := pack.PeekVersion(j.Store.VersionDir(j.Ref, p.Version.Number)); err == nil && stored.ID != p.Version.ID {
		return ""
	}
	return fmt.Sprintf("; if a value was revoked, `envofs rollback %v@%d` brings the newer one back", j.Ref, p.Version.Number)
}

// undoesOneThing reports whether going back takes back one version or one item, so that
// nothing else can be meant.
func undoesOneThing(current, old *pack.Pack) bool {
	isNext := current.Version.Includes(old.Version) && len(current.Version.Ancestors) == len(old.Version.Ancestors)+1
	return isNext || len(pack.Diff(current, old)) == 1
}

// secretChanges returns what going back from current to old does to secrets. It undoes a rotation,
// a removal, a binding or a mark that protects. It drops the secrets that were added since.
func secretChanges(current, old *pack.Pack) (undone, dropped []pack.Item) {
	now, then, hadThen := byName(current.Env.Vars), byName(old.Env.Vars), old.Next().Has
	holdsSecret := func(v *pack.Var) bool { return v != nil && isSecret(*v) }
	for _, d := range pack.Diff(current, old) {
		is, was := now[d.Name], then[d.Name]
		var concerned bool
		switch d.Kind {
		case pack.LoginItem:
			concerned = true
		case pack.VariableItem: // one that only follows another is judged by that
			concerned = (holdsSecret(is) || holdsSecret(was)) && (d.Change != pack.Changed || is.Definition() != was.Definition())
		case pack.MarkItem:
			concerned = holdsSecret(is) && was != nil && !holdsSecret(was)
		case pack.BindingItem:
			concerned = d.Change != pack.Added && hadThen(d.Name)
		}
		switch {
		case !concerned:
		case d.Change == pack.Removed && (d.Kind == pack.LoginItem || d.Kind == pack.VariableItem):
			dropped = append(dropped, d.Item())
		default:
			undone = append(undone, d.Item())
		}
	}
	return undone, dropped
}

// byName leaves out the keys of providers, which are logins.
func byName(vars []pack.Var) map[string]*pack.Var {
	named := make(map[string]*pack.Var, len(vars))
	for i, v := range vars {
		if !v.FromAuth {
			named[v.Name] = &vars[i]
		}
	}
	return named
}
