package secret

import (
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/pack"
)

// excluded is the kind of an item that only notes the name of a variable which
// the session's --only leaves out.
const excluded Kind = 'x'

// Bind returns items as the commands of an agent's session may have them: without
// the variables that its --only leaves out, and with those that its --env adds.
// What is left out is still masked.
func Bind(items []Item, session Selection) []Item {
	if session.Only == nil && len(session.Assignments) == 0 {
		return items
	}
	assigned := variables{}
	var bound []Item
	for _, assignment := range session.Assignments {
		name, template, _ := strings.Cut(assignment, "=")
		// A refresh may have dropped what it refers to. The variable then stays as inherited.
		if value, _, err := resolve(name, template, variablesOf(items), nil); err == nil {
			assigned[name] = Item{Kind: Plain, Name: name, Value: []byte(value)}
			bound = append(bound, assigned[name])
		}
	}
	for _, item := range items {
		_, replaced := assigned[item.Name]
		if !isVariable(item) || !replaced && session.selects(item.Name) {
			bound = append(bound, item)
			continue
		}
		if item.Kind == Secret {
			bound = append(bound, Item{Kind: Token, Name: item.Name, Value: item.Value})
		}
		bound = append(bound, Item{Kind: excluded, Name: item.Name})
	}
	return bound
}

// Outdated returns, for masking, the inherited values of secrets that have been
// changed or dropped since.
func Outdated(index Index, to Recipient) (old []Item) {
	for _, variable := range to.Inherited {
		name, value, _ := strings.Cut(variable, "=")
		item := index.byName[name]
		if (item.Kind == Secret || to.Given[name]) && value != string(item.Value) {
			old = append(old, Item{Kind: Token, Name: name, Value: []byte(value)})
		}
	}
	return old
}

// givenVariable names the secrets that a long-lived command was started with.
// It keeps them through a refresh, and a run inside it must still know them.
const givenVariable = "ENVOFS_GIVEN"

// Given returns the names that WithGiven has put in an environment.
func Given(env proc.Environment) map[string]bool {
	given := map[string]bool{}
	for name := range strings.FieldsSeq(env.Get(givenVariable)) {
		given[name] = true
	}
	return given
}

// WithGiven returns env with the names of the secrets in it. Those that are kept did not come from envofs.
func WithGiven(env proc.Environment, index Index, assignments, kept []string) proc.Environment {
	var names []string
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		refers := func(assignment string) bool {
			return strings.HasPrefix(assignment, name+"=") && HasReference(assignment)
		}
		if index.byName[name].Kind == Secret && !slices.Contains(kept, name) || slices.ContainsFunc(assignments, refers) {
			names = append(names, name)
		}
	}
	list := strings.Join(names, " ")
	if list == "" || !pack.Deliverable(givenVariable, []byte(list)) {
		return env
	}
	return env.With(givenVariable, list)
}

// Copies returns an assignment for each variable of an agent's that
// holds a secret under another name. Its commands get those in its place.
func (s Selection) Copies(env proc.Environment, index Index, to Recipient) (assignments []string) {
	byName, nameOf := index.byName, map[string]string{}
	for _, item := range index.Items {
		if s.withholds(item, to) && len(item.Value) >= mask.MinLength {
			nameOf[string(item.Value)] = item.Name
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		original, isCopy := nameOf[value]
		_, inPack := byName[name]
		if isCopy && !inPack && !s.assigns(name) && !slices.Contains(to.ModelVariables, name) && byName[original].HasSecretPart() {
			assignments = append(assignments, name+"="+referenceStart+original+referenceEnd)
		}
	}
	return assignments
}
