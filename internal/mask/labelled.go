package mask

import "github.com/envofs/envofs/internal/secret/shape"

// A value that is too short to be sought by itself can still be told where its
// name stands before it, as in a listing of the environment.

// minLabelled is the length of the shortest such value. A shorter one is more
// likely a switch, as in USE_TOKEN=1.
const minLabelled = 4

// joints are what shells, Node, Python, YAML and JSON put between a name and its
// value. The last ones are for a listing inside a JSON string.
var joints = []string{`=`, `="`, `='`, `: `, `: '`, `: "`, `': '`, `": "`, `":"`, `=\"`, `\": \"`, `\":\"`}

// Sought reports whether a Matcher looks for s in any form.
func (s Secret) Sought() bool {
	return s.Fingerprint != nil || len(s.Value) >= MinLength || len(s.Value) >= minLabelled && shape.NameSuggestsSecret(s.Name)
}

// spellLabelled adds a short value after each label: its name and a joint.
func (s *speller) spellLabelled(secret Secret) {
	if !secret.Sought() {
		return
	}
	for _, joint := range joints {
		label := secret.Name + joint
		text := append(s.once.room(len(label)+len(secret.Value)), label...)
		text = append(text, secret.Value...)
		if len(text) >= MinLength {
			s.origin = &origin{name: secret.Name, inner: true, lead: len(label), label: len(label)}
			s.exactForms = append(s.exactForms, s.store(text))
		}
	}
}
