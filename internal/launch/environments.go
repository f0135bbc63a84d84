package launch

import (
	"github.com/envofs/envofs/internal/source"
)

// An Environment is one of the local store, with the live mounts that show it.
type Environment struct {
	source.Environment
	Up []PlaceUp `json:"up"`
}

// A PlaceUp is a mountpoint or a workdir that shows an environment.
type PlaceUp struct {
	Dir         string `json:"dir"`
	PackVersion int    `json:"packVersion"`
	Source      string `json:"source"`
}

// Environments lists the local store. If some mounts cannot be listed, it says so and goes on.
func Environments(say func(format string, args ...any)) ([]Environment, error) {
	store := source.LocalStore()
	refs, err := store.Refs()
	if err != nil {
		return nil, err
	}
	stored, err := store.Describe(refs)
	if err != nil {
		return nil, err
	}
	mounts, err := List()
	if err != nil {
		say("cannot tell all that is up: %v", err)
	}
	environments := []Environment{}
	for _, environment := range stored {
		up := []PlaceUp{}
		for _, m := range mounts {
			if m.Live && m.Project+"/"+m.Environment == environment.Ref {
				up = append(up, PlaceUp{m.Dir, m.PackVersion, m.Source})
			}
		}
		environments = append(environments, Environment{environment, up})
	}
	return environments, nil
}
