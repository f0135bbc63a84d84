package secret

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret/shape"
)

// A Selection says what a command gets of a pack's variables.
type Selection struct {
	// Only names the variables to give. If it is nil, all are given.
	Only []string
	// Give names secrets that an agent's own process gets too.
	Give []string
	// Keep names inherited variables that win over the pack's.
	Keep []string
	// Assignments are NAME=VALUE, where VALUE may hold {{secret:NAME}}.
	Assignments []string
	// Force goes without the variables that the pack cannot give.
	Force bool
}

// A Recipient is the process that a Selection makes an environment for.
type Recipient struct {
	Inherited proc.Environment
	// Given are inherited secrets that came from envofs, whatever the pack has now.
	Given map[string]bool
	// Kept are the variables that the pack leaves alone: see Selection.Kept.
	Kept []string
	// IsAgent withholds every secret but its ModelVariables and those of Give.
	IsAgent        bool
	ModelVariables []string
}

// variables are the items that are or should be variables, by name.
type variables map[string]Item

// An Index is a list of items in which the variables can be looked up.
type Index struct {
	Items  []Item
	byName variables
}

// NewIndex returns the Index of items.
func NewIndex(items []Item) Index { return Index{items, variablesOf(items)} }

func variablesOf(items []Item) variables {
	byName := make(variables, len(items))
	for _, item := range items {
		if isVariable(item) {
			byName[item.Name] = item
		}
	}
	return byName
}

func isVariable(item Item) bool {
	return slices.Contains([]Kind{Secret, Plain, Missing, Undeliverable}, item.Kind)
}

func (s Selection) selects(name string) bool {
	return s.Only == nil || slices.Contains(s.Only, name) || slices.Contains(s.Give, name)
}

// withholds reports whether a selected item is for an agent's commands, and not for the agent.
func (s Selection) withholds(item Item, to Recipient) bool {
	return to.IsAgent && item.Kind == Secret && !slices.Contains(s.Give, item.Name) && !slices.Contains(to.ModelVariables, item.Name)
}

// Environment returns what the recipient inherits, with the selected items put over it.
func (s Selection) Environment(to Recipient, index Index) (proc.Environment, error) {
	items, byName := index.Items, index.byName
	for flag, names := range map[string][]string{"--only": s.Only, "--give": s.Give, "--keep": s.Keep} {
		for _, name := range names {
			if _, ok := byName[name]; !ok {
				return nil, noSuchVariable(flag, name, items)
			}
		}
	}

	var env orderedVariables
	for _, variable := range to.Inherited {
		if name, value, _ := strings.Cut(variable, "="); s.inherits(name, value, byName[name], to) {
			env.set(name, value)
		}
	}
	var lacking []Item
	for _, item := range items {
		switch {
		case !isVariable(item), !s.selects(item.Name), s.withholds(item, to), slices.Contains(to.Kept, item.Name):
		case item.Kind == Secret, item.Kind == Plain:
			env.set(item.Name, string(item.Value))
		default:
			lacking = append(lacking, item)
		}
	}
	for _, assignment := range s.Assignments {
		name, value, err := checkAndResolve(assignment, byName, items)
		if err != nil {
			return nil, err
		}
		env.set(name, value)
		lacking = slices.DeleteFunc(lacking, func(item Item) bool { return item.Name == name })
	}
	if len(lacking) > 0 && !s.Force {
		return nil, cannotGive(lacking)
	}
	return env.list.Without(KeyName, TokenName), nil
}

// inherits reports whether an inherited variable stays. item is the pack's of that name, if any.
func (s Selection) inherits(name, value string, item Item, to Recipient) bool {
	if s.Only == nil && !to.IsAgent || slices.Contains(to.Kept, name) {
		return true
	}
	if to.Given[name] || item.HoldsStandIn() { // what is inherited may be the bound value itself
		return false
	}
	isCopy := item.Kind == Secret && value == string(item.Value)
	// An agent keeps such settings of the user's as PATH and AWS_REGION.
	return !isCopy || to.IsAgent && s.selects(name) && !item.HasSecretPart()
}

// orderedVariables builds an environment in linear time.
type orderedVariables struct {
	list     proc.Environment
	position map[string]int
}

func (v *orderedVariables) set(name, value string) {
	if i, ok := v.position[name]; ok {
		v.list[i] = name + "=" + value
		return
	}
	if v.position == nil {
		v.position = map[string]int{}
	}
	v.position[name] = len(v.list)
	v.list = append(v.list, name+"="+value)
}

func cannotGive(lacking []Item) error {
	const otherwise = "; --force runs the command without"
	if names := Names(lacking, Missing); len(names) > 0 {
		return message.WithHint(fmt.Errorf("the pack lacks the required %s", strings.Join(names, ", ")),
			"the pack's author adds what is missing with `envofs pack`"+otherwise)
	}
	return message.WithHint(fmt.Errorf("no process can receive %s: a value has a NUL byte or is over 128 KiB",
		strings.Join(Names(lacking, Undeliverable), ", ")),
		"pack such a value in base64, or in parts"+otherwise)
}

func noSuchVariable(flag, name string, items []Item) error {
	shown := fmt.Sprintf("%q", name)
	if _, isValue := secretIn(name, items); isValue || shape.LooksLikeCredential(name) {
		shown = "what looks like a value"
	}
	if slices.ContainsFunc(items, func(item Item) bool { return item.Kind == excluded && item.Name == name }) {
		return message.WithHint(fmt.Errorf("%s names %s, which the agent's run was not given", flag, shown),
			"the user adds it to the --only that the agent was started with")
	}
	err := fmt.Errorf("%s names %s, which is not a variable of the pack", flag, shown)
	names := Names(items, Secret, Plain)
	if len(names) == 0 {
		return message.WithHint(err, "the pack has no variables; `envofs pack` adds them")
	}
	return message.WithHint(err, "the pack has %s", message.Some(names))
}
