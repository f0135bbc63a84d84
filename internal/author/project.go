package author

import (
	"cmp"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// InProject applies a project's settings to the job, if its Ref is the project's environment,
// and reports whether it is. The version then goes to the project's bundle file too. arg is
// what the user typed for the Ref, which may be nothing.
func (j *Job) InProject(p project.Project, arg string, open func(source.Spec) (*pack.Pack, error), say noter) bool {
	j.mounted = p.Mounted()
	if arg == "" {
		j.mounted.SayIfSwitched(j.Ref, say)
	}
	if arg != "" && !p.Owns(arg) && (j.Bundle == "" || !p.Owns(j.Bundle)) {
		holds, err := p.BundleHolds(j.Ref, open)
		if err != nil {
			say("the project's bundle stays as it is: %v", err)
		}
		if !holds {
			return false
		}
	}
	j.FirstHarnesses, j.Trust, j.Bundle = p.Harness, cmp.Or(j.Trust, p.Trust), cmp.Or(j.Bundle, p.Bundle())
	return true
}

// SayWhatHides tells why the next command on this machine would not see a change.
func (j *Job) SayWhatHides(result *Result, say noter) {
	own, _ := source.Own{Ref: j.Ref}.Read(j.Key) // the command that needs them reports an error
	hidden := pack.Env{Vars: own}.Names(func(v pack.Var) bool {
		return slices.Contains(result.Added, v.Name) || slices.Contains(result.Changed, v.Name)
	})
	if len(hidden) > 0 {
		say("this machine keeps its own value of %s; `envofs pack %v --mine --unset NAME` drops that", message.Some(hidden), j.Ref)
	}
	j.mounted.SayIfBehind(j.Ref, say)
}
