package pack

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/envfile"
)

// Definition is equal only for variables that have the same template or, without
// one, the same value. It holds within this process.
func (v Var) Definition() string {
	if v.Template != nil {
		return v.Template.Fingerprint()
	}
	return strconv.FormatUint(v.Value.Sum(), 10)
}

// Sources returns the names that a variable refers to, directly or through others,
// sorted. A name with a default, as in ${PORT:-80}, may be no variable.
func (e Env) Sources(name string) []string {
	position, sources := positions(e.Vars), map[string]bool{}
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		i, exists := position[pending[0]]
		if !exists {
			continue
		}
		for _, source := range e.Vars[i].Template.Names() {
			if !sources[source] {
				sources[source], pending = true, append(pending, source)
			}
		}
	}
	return slices.Sorted(maps.Keys(sources))
}

func positions(vars []Var) map[string]int {
	position := make(map[string]int, len(vars))
	for i, v := range vars {
		position[v.Name] = i
	}
	return position
}

// Replace returns e with other values for some variables. See With.
func (e Env) Replace(values map[string]crypto.Sealed) (Env, error) {
	var vars []Var
	for _, name := range slices.Sorted(maps.Keys(values)) {
		vars = append(vars, Var{Name: name, Value: values[name]})
	}
	return e.With(vars...)
}

// With returns e with the Value or Template of each of vars, and with every variable
// that is built from them resolved again. File matches the result. A variable that
// e has already keeps its Hosts, and its Mark unless it is given one.
func (e Env) With(vars ...Var) (Env, error) {
	if len(vars) == 0 {
		return e, nil
	}
	all, position := slices.Clone(e.Vars), positions(e.Vars)
	for _, v := range vars {
		i, exists := position[v.Name]
		if !exists {
			position[v.Name], all = len(all), append(all, v)
			continue
		}
		all[i].Value, all[i].Template = v.Value, v.Template
		if v.Mark != Unmarked {
			all[i].Mark = v.Mark
		}
	}
	if err := resolve(all); err != nil {
		return Env{}, err
	}
	e.Vars = all
	crypto.Discreetly(e.rewriteFile)
	return e, nil
}

// rewriteFile makes File, and what Vars say of it, agree with the values.
func (e *Env) rewriteFile() {
	var text, value crypto.Secret
	defer text.Close()
	defer value.Close()
	for i := range e.Vars {
		v, start := &e.Vars[i], len(text.Bytes())
		value.Truncate(0)
		envfile.WriteLine(&text, v.Name, v.Value.AppendTo(&value))
		v.describe(envfile.NewEntry(v.Name, value.Bytes(), text.Bytes()[start:]))
	}
	e.File = crypto.Seal(text.Bytes())
}

// Resolve gives each variable that has a Template the value that follows from the
// other variables and the providers' keys. An error is an UnresolvedError.
func (d *Draft) Resolve() error {
	all := slices.Clone(d.Vars)
	for _, c := range d.Credentials {
		if c.Kind == EnvKind && d.Var(c.EnvKey) == nil {
			all = append(all, Var{Name: c.EnvKey, Value: c.Data, FromAuth: true, Hosts: c.Hosts})
		}
	}
	if err := resolve(all); err != nil {
		return err
	}
	d.Vars = all[:len(d.Vars)]
	return nil
}

// An Unresolved is a variable whose template has no value. It has one of the causes.
type Unresolved struct {
	Name     string
	Missing  []string // the names that it needs, and that are no variables
	Cycle    []string // the names through which it refers to itself, with its own last
	TooLarge bool
}

func (u Unresolved) String() string {
	switch {
	case u.TooLarge:
		return fmt.Sprintf("the references of %s make it larger than %d KiB, or all values larger than %d MiB", u.Name, maxVarSize>>10, MaxSecretsSize>>20)
	case len(u.Cycle) == 1:
		return u.Name + " refers to itself"
	case len(u.Cycle) > 1:
		return fmt.Sprintf("%s refers to itself through %s", u.Name, message.Some(u.Cycle[:len(u.Cycle)-1]))
	}
	return fmt.Sprintf("%s refers to %s, which the pack would not have", u.Name, message.Some(u.Missing))
}

// An UnresolvedError lists the variables whose templates have no value.
type UnresolvedError []Unresolved

func (e UnresolvedError) Error() string {
	const mostListed = 20
	var causes []string
	for _, u := range e[:min(len(e), mostListed)] {
		causes = append(causes, u.String())
	}
	if len(e) > mostListed {
		causes = append(causes, fmt.Sprintf("and %d more", len(e)-mostListed))
	}
	return strings.Join(causes, "; ")
}

// A resolver expands each template once, after those that it needs.
type resolver struct {
	vars     []Var
	position map[string]int
	done     []bool
	chain    []string       // the variables being expanded, the outermost first
	inChain  map[string]int // their places in chain
	room     int            // for all expanded values together
	failures UnresolvedError
}

func resolve(vars []Var) error {
	r := resolver{vars: vars, position: positions(vars), done: make([]bool, len(vars)), inChain: map[string]int{}, room: MaxSecretsSize}
	for _, v := range vars {
		r.value(v.Name)
	}
	if len(r.failures) > 0 {
		return message.WithHint(r.failures, `set each variable that is referred to, or write ${NAME:-default}; for a "$" that is only text, write \$ or use single quotes`)
	}
	noteSources(vars)
	return nil
}

func (r *resolver) exists(name string) bool {
	_, exists := r.position[name]
	return exists
}

// value is an envfile.Lookup. A variable that fails is empty, so that only the
// cause of a failure is listed.
func (r *resolver) value(name string) (value crypto.Sealed, exists bool) {
	i, exists := r.position[name]
	if !exists {
		return crypto.Sealed{}, false
	}
	v := &r.vars[i]
	if v.Template == nil || r.done[i] {
		return v.Value, true
	}
	if start, cyclic := r.inChain[name]; cyclic {
		if !slices.ContainsFunc(r.failures, func(u Unresolved) bool { return u.Cycle != nil && slices.Contains(u.Cycle, name) }) {
			r.failures = append(r.failures, Unresolved{Name: name, Cycle: append(slices.Clone(r.chain[start+1:]), name)})
		}
		return crypto.Sealed{}, true
	}
	r.inChain[name], r.chain = len(r.chain), append(r.chain, name)
	r.expand(v)
	r.done[i], r.chain = true, r.chain[:len(r.chain)-1]
	return v.Value, true
}

func (r *resolver) expand(v *Var) {
	template := v.Template.Settle(v.Name, r.exists)
	value, missing, err := template.Expand(r.value, maxVarSize)
	r.room -= value.Len()
	if err != nil || r.room < 0 {
		value = crypto.Sealed{}
		r.failures = append(r.failures, Unresolved{Name: v.Name, TooLarge: true})
	} else if len(missing) > 0 {
		slices.Sort(missing)
		r.failures = append(r.failures, Unresolved{Name: v.Name, Missing: slices.Compact(missing)})
	}
	v.Value, v.Template = value, template
	if len(template.Names()) == 0 {
		v.Template = nil
	}
}

// noteSources sets HoldsBound and HoldsSecret.
func noteSources(vars []Var) {
	users := map[string][]*Var{}
	for i := range vars {
		v := &vars[i]
		v.HoldsBound, v.HoldsSecret = false, false
		for _, name := range v.Template.Names() {
			users[name] = append(users[name], v)
		}
	}
	var passOn func(source Var)
	passOn = func(source Var) {
		bound := source.Bound() || source.HoldsBound
		secret := source.Mark == MarkedSecret || source.NeverPlain()
		for _, v := range users[source.Name] {
			if bound && !v.HoldsBound || secret && !v.HoldsSecret {
				v.HoldsBound, v.HoldsSecret = v.HoldsBound || bound, v.HoldsSecret || secret
				passOn(*v)
			}
		}
	}
	for i := range vars {
		passOn(vars[i])
	}
}
