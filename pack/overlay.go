package pack

import (
	"hash/maphash"
	"slices"
)

// Overlay returns the version as one machine uses it: with own laid over its
// variables, and with more required names. Only Env and Manifest differ, so a bundle
// or a directory of the result is still the version that everyone has.
func (p *Pack) Overlay(own []Var, required []string) (*Pack, error) {
	p = p.Shared()
	if len(own)+len(required) == 0 {
		return p, nil
	}
	laid := *p
	laid.shared = p
	for _, name := range required {
		if !slices.Contains(laid.Manifest.RequiredKeys, name) {
			laid.Manifest.RequiredKeys = append(slices.Clip(laid.Manifest.RequiredKeys), name)
		}
	}

	laid.Env.Vars = WithoutPlainMarks(p.Env.Vars, own)
	var err error
	laid.Env, err = laid.Env.With(own...)
	if err != nil {
		return nil, err
	}

	position := positions(own)
	var sum maphash.Hash
	sum.SetSeed(sumSeed)
	for i, v := range laid.Env.Vars {
		if _, replaced := position[v.Name]; replaced {
			laid.Env.Vars[i].Own = true
			maphash.WriteComparable(&sum, [...]any{v.Name, v.Definition(), v.Mark})
		}
	}
	for _, name := range required {
		maphash.WriteComparable(&sum, name)
	}
	laid.sum += sum.Sum64()
	return &laid, nil
}

// WithoutPlainMarks returns vars without the plain mark of each that is about to be replaced.
// The word that one value is no secret says nothing of another.
func WithoutPlainMarks(vars, replacements []Var) []Var {
	vars, position := slices.Clone(vars), positions(replacements)
	for i, v := range vars {
		if _, replaced := position[v.Name]; replaced && v.Mark == MarkedPlain {
			vars[i].Mark = Unmarked
		}
	}
	return vars
}

// Shared returns the version without its Overlay.
func (p *Pack) Shared() *Pack {
	if p.shared != nil {
		return p.shared
	}
	return p
}
