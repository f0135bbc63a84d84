package pack

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// A Mark is the author's word on whether a value is a secret.
type Mark uint8

// The marks. Without one, the name and the value decide.
const (
	Unmarked Mark = iota
	MarkedPlain
	MarkedSecret
)

// A manifestTrust says whether a box has vouched for a pack's manifest.
type manifestTrust bool

const (
	authenticated   manifestTrust = true  // in a bundle or a sealed version
	unauthenticated manifestTrust = false // in a pack directory
)

// applyMarks marks the variables as the record says. Without a record the
// manifest's plainKeys count, if the manifest is authenticated.
func (p *Pack) applyMarks(trust manifestTrust) {
	states := map[Item]string{}
	if p.record != nil {
		states = p.record.States
	} else if trust == authenticated {
		for _, name := range p.Manifest.PlainKeys {
			states[Item{MarkItem, name}] = statePlain
		}
	}
	for i, v := range p.Env.Vars {
		switch state := states[Item{MarkItem, v.Name}]; {
		case v.FromAuth:
		case state == statePlain:
			p.Env.Vars[i].Mark = MarkedPlain
		case state == stateSecret:
			p.Env.Vars[i].Mark = MarkedSecret
		}
	}
	var vouched, unvouched []string
	for _, name := range p.Manifest.PlainKeys {
		if states[Item{MarkItem, name}] == statePlain {
			vouched = append(vouched, name)
		} else {
			unvouched = append(unvouched, name)
		}
	}
	if len(unvouched) > 0 {
		p.Manifest.PlainKeys, p.Manifest.IgnoredPlainKeys = vouched, unvouched
		p.rewritePlainKeys()
	}
}

// rewritePlainKeys takes the ignored marks out of the pack's copy of its manifest.
// A bundle or a sealed version of the pack would otherwise authenticate them.
func (p *Pack) rewritePlainKeys() {
	i := slices.IndexFunc(p.files, func(f File) bool { return f.Path == ManifestFile })
	fields := map[string]any{}
	_ = json.Unmarshal(trimBOM(p.files[i].text()), &fields) // it has been parsed before
	for name := range fields {
		if strings.EqualFold(name, "plainKeys") { // as encoding/json matches a field
			delete(fields, name)
		}
	}
	fields["plainKeys"] = append([]string{}, p.Manifest.PlainKeys...)
	fields["ignoredPlainKeys"] = p.Manifest.IgnoredPlainKeys
	text, _ := json.MarshalIndent(fields, "", "  ") // all of it came from JSON
	p.files[i].Content = crypto.Seal(append(text, '\n'))
}
