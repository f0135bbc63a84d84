package author

import (
	"cmp"
	"context"
	"fmt"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
)

// ReadInput fills Vars from env files, and with a value for each name in Set.
// stdinTaken means that the key or one of the files is read from stdin.
func (c *Changes) ReadInput(envFiles []string, stdinTaken bool, say func(string, ...any)) error {
	for _, path := range envFiles {
		vars, repeated, err := ReadEnvFile(path)
		if err != nil {
			return err
		}
		if len(repeated) > 0 {
			say("the last value counts for these repeated names: %s", message.Some(repeated))
		}
		c.Vars = append(c.Vars, vars...)
	}
	vars, err := ReadValues(c.Set, stdinTaken)
	c.Vars = append(c.Vars, vars...)
	return err
}

// ConsultRegistry has the job consider the version in the registry at url or,
// if that is empty, in the configured one. There may be none.
func (j *Job) ConsultRegistry(url string) error {
	settings, configured, err := registry.Resolve(url)
	if err == nil && configured {
		j.Registry = new(source.InRegistry(j.Ref, settings))
	}
	return err
}

// RollBackTo has the job restore a version of the local store, which it opens with its Key.
func (j *Job) RollBackTo(ctx context.Context, version source.Spec) error {
	offer, err := source.Open(ctx, version, j.Key, nil)
	if err != nil {
		return err
	}
	j.Ref, j.Store, j.Restore = version.Ref, source.LocalStore(), offer.Pack
	j.Message = cmp.Or(j.Message, fmt.Sprintf("roll back to v%d", version.Number))
	return nil
}
