package pack

import (
	"fmt"
	"strings"

	"github.com/envofs/envofs/pack/envfile"
)

// A Ref names an environment in a registry or in the local store.
// The zero Ref names none.
type Ref struct{ Project, Environment string }

// ParseRef reads "project/environment".
func ParseRef(text string) (Ref, error) {
	project, environment, _ := strings.Cut(text, "/")
	// A ref's parts are made of the same characters as a variable's name.
	if !envfile.ValidName(project) || !envfile.ValidName(environment) {
		return Ref{}, fmt.Errorf(`%q is not PROJECT/ENVIRONMENT, each made of letters, digits, ".", "_" and "-"`, text)
	}
	return Ref{project, environment}, nil
}

func (r Ref) String() string { return r.Project + "/" + r.Environment }

// IsZero reports whether r names no environment.
func (r Ref) IsZero() bool { return r == Ref{} }

// context is what a bundle that was pushed to r is bound to.
func (r Ref) context() string {
	if r.IsZero() {
		return ""
	}
	return "envo:bundle:" + r.String()
}
