package secret

import (
	"slices"
	"strings"
)

// Kept returns those of Keep that the recipient inherits with a value of the user's own.
func (s Selection) Kept(to Recipient, index Index) []string {
	if len(s.Keep) == 0 {
		return nil
	}
	return slices.DeleteFunc(ownValues(to, index), func(name string) bool { return !slices.Contains(s.Keep, name) })
}

// Overridden returns the variables whose inherited value gives way to the pack's,
// although the user has not said so.
func (s Selection) Overridden(to Recipient, index Index) []string {
	notGiven := append(Names(index.Items, Missing, Undeliverable), KeyName, TokenName)
	return slices.DeleteFunc(ownValues(to, index), func(name string) bool {
		return !s.selects(name) || s.assigns(name) || to.Given[name] || slices.Contains(to.Kept, name) || slices.Contains(notGiven, name)
	})
}

// ownValues names the pack's variables that the recipient inherits with another value.
func ownValues(to Recipient, index Index) (names []string) {
	for _, variable := range to.Inherited {
		name, value, _ := strings.Cut(variable, "=")
		if item, inPack := index.byName[name]; inPack && value != string(item.Value) {
			names = append(names, name)
		}
	}
	return names
}

func (s Selection) assigns(name string) bool {
	return slices.ContainsFunc(s.Assignments, func(assignment string) bool { return strings.HasPrefix(assignment, name+"=") })
}
