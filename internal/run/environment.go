package run

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// What the key and the registry's token are called where they are masked or found.
const (
	KeyName   = "ENVO_KEY"
	TokenName = "ENVO_TOKEN"
)

// withheld are the variables that would open other packs too.
var withheld = []string{KeyName, TokenName}

// givenList is the variable that names the secrets which an agent was started
// with. It keeps them through a refresh, and a nested run must still know them.
const givenList = "ENVOFS_GIVEN"

func given() []string { return strings.Fields(os.Getenv(givenList)) }

// Outdated returns, for masking, the inherited values of secrets that the pack
// has changed or dropped since.
func Outdated(items []secret.Item) (outdated []secret.Item) {
	current := map[string][]byte{}
	for _, name := range given() {
		current[name] = nil
	}
	for _, item := range items {
		switch item.Kind {
		case secret.Secret:
			current[item.Name] = item.Value
		case secret.Plain:
			delete(current, item.Name)
		}
	}
	for name, value := range current {
		if inherited := os.Getenv(name); inherited != "" && inherited != string(value) {
			outdated = append(outdated, secret.Item{Kind: secret.Token, Name: name, Value: []byte(inherited)})
		}
	}
	return outdated
}

// Withheld returns the secrets that no command receives, for masking: the
// user's token and key. A nil key stands for one that can be had without asking.
func Withheld(key *crypto.Key) (items []secret.Item) {
	add := func(name string, value []byte) {
		if value = bytes.TrimSpace(value); len(value) > 0 {
			items = append(items, secret.Item{Kind: secret.Token, Name: name, Value: value})
		}
	}
	for _, name := range withheld {
		add(name, []byte(os.Getenv(name)))
	}
	if settings, _, _ := registry.Resolve(""); os.Getenv(TokenName) == "" {
		add(TokenName, []byte(settings.Token))
	}
	if key == nil {
		key, _ = keys.LoadQuietly()
	}
	if key != nil {
		add(KeyName, key.Hex().Bytes())
	}
	return items
}

// A Selection says what a command gets of a pack's variables.
type Selection struct {
	// Only names the variables to give. If it is nil, all are given.
	Only []string
	// Assignments are NAME=VALUE, where VALUE may hold {{secret:NAME}}.
	Assignments []string
	// Force goes without the variables that the pack cannot give.
	Force bool
	// ForAgent is set for a command that will call `envofs run` in its turn.
	ForAgent bool
}

// Environment returns inherited with the selected items put over it.
func (s Selection) Environment(inherited []string, items []secret.Item) ([]string, error) {
	variables := map[string]secret.Item{}
	for _, item := range items {
		if item.Kind != secret.Token && item.Kind != secret.Provider && item.Kind != secret.Edition {
			variables[item.Name] = item
		}
	}
	for _, name := range s.Only {
		if _, ok := variables[name]; !ok {
			return nil, noSuchVariable("--only", name, items)
		}
	}

	values, order := map[string]string{}, []string{}
	set := func(name, value string) {
		if _, known := values[name]; !known {
			order = append(order, name)
		}
		values[name] = value
	}
	// An agent that `run` started has every secret, and --only must narrow that too.
	earlier := slices.Sorted(slices.Values(given()))
	for _, variable := range inherited {
		name, value, _ := strings.Cut(variable, "=")
		_, wasGiven := slices.BinarySearch(earlier, name)
		item := variables[name]
		if hidden := wasGiven || item.Kind == secret.Secret && value == string(item.Value); !hidden || s.Only == nil {
			set(name, value)
		}
	}
	names := slices.Compact(slices.Sorted(slices.Values(append(earlier, secret.Names(items, secret.Secret)...))))
	if list := strings.Join(names, " "); s.ForAgent && pack.Deliverable(givenList, []byte(list)) {
		set(givenList, list)
	}
	var lacking []secret.Item
	for _, item := range items {
		switch {
		case item.Kind == secret.Token, item.Kind == secret.Provider, item.Kind == secret.Edition, s.Only != nil && !slices.Contains(s.Only, item.Name):
		case item.Kind == secret.Secret, item.Kind == secret.Plain:
			set(item.Name, string(item.Value))
		default:
			lacking = append(lacking, item)
		}
	}
	for _, assignment := range s.Assignments {
		name, value, err := resolve(assignment, variables, items)
		if err != nil {
			return nil, err
		} else if !pack.Deliverable(name, []byte(value)) {
			return nil, fmt.Errorf("--env %s comes to more than the 128 KiB that a process can receive", name)
		}
		set(name, value)
		lacking = slices.DeleteFunc(lacking, func(item secret.Item) bool { return item.Name == name })
	}
	if len(lacking) > 0 && !s.Force {
		return nil, cannotGive(lacking)
	}

	env := make([]string, 0, len(order))
	for _, name := range order {
		if !slices.Contains(withheld, name) {
			env = append(env, name+"="+values[name])
		}
	}
	return env, nil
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
	if _, secret := secretIn(name, items); secret || mask.LooksLikeCredential(name) {
		shown = "what looks like a value"
	}
	err := fmt.Errorf("%s names %s, which is not a variable of the pack", flag, shown)
	names := secret.Names(items, secret.Secret, secret.Plain)
	if len(names) == 0 {
		return hint.With(err, "the pack has no variables; `envofs pack` adds them")
	}
	return hint.With(err, "the pack has %s", english.Some(names))
}
