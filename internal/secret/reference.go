package secret

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

const referenceStart, referenceEnd = "{{secret:", "}}"

// HasReference reports whether text has the start of a {{secret:NAME}}.
func HasReference(text string) bool { return strings.Contains(text, referenceStart) }

// checkAndResolve returns the variable that an argument of --env describes. No
// error repeats its value, which may be a secret that was pasted by mistake.
func checkAndResolve(assignment string, byName variables, items []Item) (name, value string, err error) {
	name, template, ok := strings.Cut(assignment, "=")
	if _, isValue := secretIn(name, items); isValue || !ok || !envfile.ValidName(name) || shape.LooksLikeCredential(name) {
		return "", "", message.WithHint(errors.New("--env takes NAME=VALUE"), "for example: --env 'TOKEN={{secret:NAME}}'")
	}
	if name == KeyName || name == TokenName {
		return "", "", fmt.Errorf("--env cannot set %s, which never reaches a command", name)
	}
	value, literal, err := resolve(name, template, byName, items)
	if err != nil {
		return "", "", err
	}

	held, found := secretIn(literal, items)
	switch {
	case byName[held].Kind == Secret:
		return "", "", message.WithHint(fmt.Errorf("--env %s holds the value of %s, and ps and shell history show a command line", name, held),
			"write --env '%s={{secret:%s}}' in single quotes; if an agent saw the value, rotate it", name, held)
	case found:
		return "", "", message.WithHint(fmt.Errorf("--env %s holds the secret of %s, and ps and shell history show a command line", name, held),
			"no command is to get that; if an agent saw it, rotate it")
	case !pack.Deliverable(name, []byte(value)):
		return "", "", fmt.Errorf("--env %s comes to more than the 128 KiB that a process can receive", name)
	}
	return name, value, nil
}

// resolve returns a template with a value for each reference, and with a space for each.
func resolve(name, template string, byName variables, items []Item) (value, literal string, err error) {
	for rest := template; ; {
		text, after, more := strings.Cut(rest, referenceStart)
		referenced, after, closed := strings.Cut(after, referenceEnd)
		if more && (!closed || !envfile.ValidName(referenced)) || strings.Contains(text, "{{") || strings.Contains(text, referenceStart[1:]) {
			return "", "", message.WithHint(fmt.Errorf("--env %s has braces that are not a reference", name),
				"write --env '%s={{secret:NAME}}', with the name of a secret and no spaces", name)
		}
		if !more {
			return value + text, literal + text, nil
		}
		item, known := byName[referenced]
		if !known {
			return "", "", noSuchVariable("--env "+name, referenced, items)
		}
		if item.Kind == Missing || item.Kind == Undeliverable {
			return "", "", message.WithHint(cannotGive([]Item{item}), "--env %s refers to it; `envofs pack` gives it a value", name)
		}
		value += text + string(item.Value)
		literal += text + " "
		rest = after
	}
}

// secretIn returns the name of a secret whose value is in text.
func secretIn(text string, items []Item) (name string, found bool) {
	if len(text) < mask.MinLength {
		return "", false
	}
	// Most values are too long to be there, even without a closing CRLF.
	short := slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return len(item.Value) > len(text)+2 })
	m := mask.New(Secrets(short))
	defer m.Close()
	_ = m.NewFinder().Find(strings.NewReader(text), func(f mask.Finding) { name, found = f.Name, true })
	return name, found
}
