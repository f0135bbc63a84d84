package run

import (
	"slices"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// excluded is the kind of an item that only notes the name of a variable which
// the session's --only leaves out.
const excluded secret.Kind = 'x'

// bind returns items as a session's commands may have them: without the
// variables that its --only leaves out, and with those that its --env adds.
// What is left out is still masked.
func bind(items []secret.Item, session agent.Session) []secret.Item {
	if session.Only == nil && len(session.Assignments) == 0 {
		return items
	}
	assigned := variables{}
	var bound []secret.Item
	for _, assignment := range session.Assignments {
		name, template, _ := strings.Cut(assignment, "=")
		// A refresh may have dropped what it refers to. The variable then stays as inherited.
		if value, _, err := resolve(name, template, variablesOf(items), nil); err == nil {
			assigned[name] = secret.Item{Kind: secret.Plain, Name: name, Value: []byte(value)}
			bound = append(bound, assigned[name])
		}
	}
	for _, item := range items {
		_, replaced := assigned[item.Name]
		if !isVariable(item) || !replaced && (Selection{Only: session.Only}).selects(item.Name) {
			bound = append(bound, item)
			continue
		}
		if item.Kind == secret.Secret {
			bound = append(bound, secret.Item{Kind: secret.Token, Name: item.Name, Value: item.Value})
		}
		bound = append(bound, secret.Item{Kind: excluded, Name: item.Name})
	}
	return bound
}

// outdated returns, for masking, the inherited values of secrets that have been
// changed or dropped since. given is from givenVariable.
func outdated(items []secret.Item, inherited proc.Environment, given map[string]bool) (old []secret.Item) {
	byName := variablesOf(items)
	for _, variable := range inherited {
		name, value, _ := strings.Cut(variable, "=")
		item := byName[name]
		if (item.Kind == secret.Secret || given[name]) && value != string(item.Value) || name == agent.LockerKeyVariable {
			old = append(old, secret.Item{Kind: secret.Token, Name: name, Value: []byte(value)})
		}
	}
	return old
}

// givenVariable names the secrets that a long-lived command was started with.
// It keeps them through a refresh, and a run inside it must still know them.
const givenVariable = "ENVOFS_GIVEN"

func givenIn(env proc.Environment) map[string]bool {
	given := map[string]bool{}
	for name := range strings.FieldsSeq(env.Get(givenVariable)) {
		given[name] = true
	}
	return given
}

// withGiven returns env with the names of the secrets in it.
func withGiven(env proc.Environment, items []secret.Item, assignments []string) proc.Environment {
	byName := variablesOf(items)
	var names []string
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		refers := func(assignment string) bool {
			return strings.HasPrefix(assignment, name+"=") && hasReference(assignment)
		}
		if byName[name].Kind == secret.Secret || slices.ContainsFunc(assignments, refers) {
			names = append(names, name)
		}
	}
	list := strings.Join(names, " ")
	if list == "" || !pack.Deliverable(givenVariable, []byte(list)) {
		return env
	}
	return env.With(givenVariable, list)
}

// copiesOfSecrets returns an assignment for each variable of an agent's that
// holds a secret under another name. Its commands get those in its place.
func (s Selection) copiesOfSecrets(env proc.Environment, items []secret.Item, to recipient) (assignments []string) {
	byName, nameOf := variablesOf(items), map[string]string{}
	for _, item := range items {
		if s.withholds(item, to) && len(item.Value) >= mask.MinLength {
			nameOf[string(item.Value)] = item.Name
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		original, isCopy := nameOf[value]
		_, inPack := byName[name]
		assigned := slices.ContainsFunc(s.Assignments, func(assignment string) bool { return strings.HasPrefix(assignment, name+"=") })
		if isCopy && !inPack && !assigned && !slices.Contains(to.modelVariables, name) && byName[original].HasSecretPart() {
			assignments = append(assignments, name+"="+referenceStart+original+referenceEnd)
		}
	}
	return assignments
}

// sessionFor returns the session of an agent that is started from a supply.
// outer is the session that this process is part of.
func (s Selection) sessionFor(from *supply, outer agent.Session) agent.Session {
	session := agent.Session{View: from.view, Locker: from.locker, Only: outer.Only, Assignments: slices.Concat(outer.Assignments, s.Assignments)}
	session.Dir = outer.Dir
	if from.ownLocker != nil {
		session.Dir, _ = syscall.Getwd()
	}
	if s.Only != nil {
		session.Only = append(slices.Clone(s.Only), s.Give...)
	}
	return session
}
