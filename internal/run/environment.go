package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/secret/shape"
)

// A Selection says what a command gets of a pack's variables.
type Selection struct {
	// Only names the variables to give. If it is nil, all are given.
	Only []string
	// Give names secrets that an agent's own process gets too.
	Give []string
	// Assignments are NAME=VALUE, where VALUE may hold {{secret:NAME}}.
	Assignments []string
	// Force goes without the variables that the pack cannot give.
	Force bool
}

// A recipient is the process that a Selection makes an environment for.
type recipient struct {
	inherited proc.Environment
	// given are inherited secrets that came from envofs, whatever the pack has now.
	given map[string]bool
	// isAgent withholds every secret but its modelVariables and those of Give.
	isAgent        bool
	modelVariables []string
}

// variables are the items that are or should be variables, by name.
type variables map[string]secret.Item

func variablesOf(items []secret.Item) variables {
	byName := make(variables, len(items))
	for _, item := range items {
		if isVariable(item) {
			byName[item.Name] = item
		}
	}
	return byName
}

func isVariable(item secret.Item) bool {
	return slices.Contains([]secret.Kind{secret.Secret, secret.Plain, secret.Missing, secret.Undeliverable}, item.Kind)
}

func (s Selection) selects(name string) bool {
	return s.Only == nil || slices.Contains(s.Only, name) || slices.Contains(s.Give, name)
}

// withholds reports whether a selected item is for an agent's commands, and not for the agent.
func (s Selection) withholds(item secret.Item, to recipient) bool {
	return to.isAgent && item.Kind == secret.Secret && !slices.Contains(s.Give, item.Name) && !slices.Contains(to.modelVariables, item.Name)
}

// environment returns what the recipient inherits, with the selected items put over it.
func (s Selection) environment(to recipient, items []secret.Item) (proc.Environment, error) {
	byName := variablesOf(items)
	for flag, names := range map[string][]string{"--only": s.Only, "--give": s.Give} {
		for _, name := range names {
			if _, ok := byName[name]; !ok {
				return nil, noSuchVariable(flag, name, items)
			}
		}
	}

	var env orderedVariables
	for _, variable := range to.inherited {
		if name, value, _ := strings.Cut(variable, "="); s.inherits(name, value, byName[name], to) {
			env.set(name, value)
		}
	}
	var lacking []secret.Item
	for _, item := range items {
		switch {
		case !isVariable(item), !s.selects(item.Name), s.withholds(item, to):
		case item.Kind == secret.Secret, item.Kind == secret.Plain:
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
		lacking = slices.DeleteFunc(lacking, func(item secret.Item) bool { return item.Name == name })
	}
	if len(lacking) > 0 && !s.Force {
		return nil, cannotGive(lacking)
	}
	return env.list.Without(secret.KeyName, secret.TokenName), nil
}

// inherits reports whether an inherited variable stays. item is the pack's of that name, if any.
func (s Selection) inherits(name, value string, item secret.Item, to recipient) bool {
	if s.Only == nil && !to.isAgent {
		return true
	}
	if to.given[name] {
		return false
	}
	isCopy := item.Kind == secret.Secret && value == string(item.Value)
	// An agent keeps such settings of the user's as PATH and AWS_REGION.
	return !isCopy || to.isAgent && s.selects(name) && !item.HasSecretPart()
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

func cannotGive(lacking []secret.Item) error {
	const otherwise = "; --force runs the command without"
	if names := secret.Names(lacking, secret.Missing); len(names) > 0 {
		return hint.With(fmt.Errorf("the pack lacks the required %s", strings.Join(names, ", ")),
			"the pack's author adds what is missing with `envofs pack`"+otherwise)
	}
	return hint.With(fmt.Errorf("no process can receive %s: a value has a NUL byte or is over 128 KiB",
		strings.Join(secret.Names(lacking, secret.Undeliverable), ", ")),
		"pack such a value in base64, or in parts"+otherwise)
}

func noSuchVariable(flag, name string, items []secret.Item) error {
	shown := fmt.Sprintf("%q", name)
	if _, isValue := secretIn(name, items); isValue || shape.LooksLikeCredential(name) {
		shown = "what looks like a value"
	}
	if slices.ContainsFunc(items, func(item secret.Item) bool { return item.Kind == excluded && item.Name == name }) {
		return hint.With(fmt.Errorf("%s names %s, which the agent's run was not given", flag, shown),
			"the user adds it to the --only that the agent was started with")
	}
	err := fmt.Errorf("%s names %s, which is not a variable of the pack", flag, shown)
	names := secret.Names(items, secret.Secret, secret.Plain)
	if len(names) == 0 {
		return hint.With(err, "the pack has no variables; `envofs pack` adds them")
	}
	return hint.With(err, "the pack has %s", english.Some(names))
}
