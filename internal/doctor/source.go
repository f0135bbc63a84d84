package doctor

import (
	"github.com/envofs/envofs/internal/message"
)

func (f Facts) howToChange(flags string) string { return f.Source.HowToChange(f.Pack.Manifest, flags) }

func (f Facts) checkSource(r *Report) {
	r.add(OK, "source", "read from %v", f.Source)
	if f.Stale != nil {
		r.add(Warn, "cache", "this is the cached copy, last confirmed %s: %v", f.when(f.Stale.Confirmed), f.Stale.Cause).
			fix("run `envofs refresh` once the registry is back")
	}
	if f.RefreshErr != nil {
		r.add(Warn, "refresh", "the last refresh failed, so v%d stays: %v", f.Pack.Manifest.PackVersion, f.RefreshErr).Hint = message.HintOf(f.RefreshErr)
	}
	if f.NewerInStore > 0 {
		news, fix := f.Source.NewerInStore(f.NewerInStore)
		r.add(Warn, NewerInStore, "%s", news).Hint = fix
	}
	if ignored := f.Pack.Manifest.IgnoredPlainKeys; len(ignored) > 0 {
		r.add(Warn, "marks", "nothing authenticates the plain mark of %s, so it is ignored", message.Some(ignored)).
			fix("if it is yours, %s", f.howToChange("--plain NAME"))
	}
	checkPlaintext(r, f.Plaintext)
}

// NewerInStore is the id of the check that says what the local store has and a mount lacks.
const NewerInStore = "store"

// checkPlaintext takes what source.PackStore.Plaintext returns.
func checkPlaintext(r *Report, versions []string) {
	if len(versions) > 0 {
		r.add(Warn, "plaintext-skills", "the local store holds skills in plaintext, in %s", message.Some(versions)).
			fix("the next `envofs pack` with their key seals them, and `envofs prune` deletes old versions")
	}
}
