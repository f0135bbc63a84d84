package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack/envfile"
)

const referenceStart, referenceEnd = "{{secret:", "}}"

// HasReference reports whether any of args looks as if its author expected a
// reference to be resolved. None is: arguments are public.
func HasReference(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, referenceStart) })
}

// resolve returns the variable that an argument of --env describes. No error
// repeats its value, which may be a secret that was pasted by mistake.
func resolve(assignment string, variables map[string]secret.Item, items []secret.Item) (name, value string, err error) {
	name, template, ok := strings.Cut(assignment, "=")
	if _, secret := secretIn(name, items); secret || !ok || !envfile.ValidName(name) || mask.LooksLikeCredential(name) {
		return "", "", hint.With(errors.New("--env takes NAME=VALUE"), "for example: --env 'TOKEN={{secret:NAME}}'")
	} else if slices.Contains(withheld, name) {
		return "", "", fmt.Errorf("--env cannot set %s, which never reaches a command", name)
	}

	var resolved, literal strings.Builder
	for rest, more := template, true; more; {
		var text, referenced string
		text, rest, more = strings.Cut(rest, referenceStart)
		if more {
			referenced, rest, ok = strings.Cut(rest, referenceEnd)
			ok = ok && envfile.ValidName(referenced)
		}
		if !ok || strings.Contains(text, "{{") || strings.Contains(text, referenceStart[1:]) {
			return "", "", hint.With(fmt.Errorf("--env %s has braces that are not a reference", name),
				"write --env '%s={{secret:NAME}}', with the name of a secret and no spaces", name)
		}
		resolved.WriteString(text)
		literal.WriteString(text)
		if !more {
			break
		}
		switch item, known := variables[referenced]; {
		case !known:
			return "", "", noSuchVariable("--env "+name, referenced, items)
		case item.Kind == secret.Missing, item.Kind == secret.Undeliverable:
			return "", "", hint.With(cannotGive([]secret.Item{item}), "--env %s refers to it; `envofs pack` gives it a value", name)
		default:
			resolved.Write(item.Value)
			literal.WriteByte(' ')
		}
	}

	text := literal.String()
	held, found := secretIn(text, items)
	if variables[held].Kind == secret.Secret {
		return "", "", hint.With(fmt.Errorf("--env %s holds the value of %s, and ps and shell history show a command line", name, held),
			"write --env '%s={{secret:%s}}' in single quotes; if an agent saw the value, rotate it", name, held)
	}
	if found || mask.LooksLikeCredential(text) || text == template && namedAsCredential(name, text) {
		return "", "", hint.With(fmt.Errorf("--env %s looks like a credential, and ps and shell history show a command line", name),
			"add it to the pack with `envofs pack` and write --env '%s={{secret:NAME}}'; if it is no secret, put %[1]s=VALUE before `envofs run`", name)
	}
	return name, resolved.String(), nil
}

// secretIn returns the name of a secret whose value is in text.
func secretIn(text string, items []secret.Item) (name string, found bool) {
	// Most values are too long to be there, even without a closing CRLF.
	secrets := slices.DeleteFunc(secret.Secrets(items), func(s mask.Secret) bool { return len(s.Value) > len(text)+2 })
	m := mask.New(secrets)
	defer m.Close()
	_ = m.NewFinder().Find(strings.NewReader(text), func(f mask.Finding) { name, found = f.Name, true })
	return name, found
}

// namedAsCredential catches what has no shape, such as a password made of words.
func namedAsCredential(name, value string) bool {
	name = strings.ToUpper(name)
	named := slices.ContainsFunc([]string{"SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "API_KEY", "APIKEY", "ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY"},
		func(ending string) bool { return strings.HasSuffix(name, ending) })
	return named && len(value) >= mask.MinLength && !strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "./")
}
