package pack

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/envfile"
)

// The boxes that envofs adds to the format, besides the record.
const (
	// referencesFile holds an env file with the Template of each variable that has one.
	referencesFile, referencesLayer = "references.enc", "references"
	// contextFile holds Draft.Context.
	contextFile, contextLayer = "context.enc", "context"
)

// isBox reports whether a file of a pack is a box whose digest the record holds.
func isBox(path string) bool {
	return path == secretsFile || path == authFile || path == referencesFile || path == contextFile
}

// addExtensions seals the draft's templates and its context.
func (d Draft) addExtensions(addBox func(name, layer string, plain []byte)) error {
	var templates crypto.Secret
	defer templates.Close()
	for _, v := range d.Vars {
		if v.Template != nil {
			envfile.WriteTemplate(&templates, v.Name, v.Template)
		}
	}
	if len(templates.Bytes()) > 0 {
		addBox(referencesFile, referencesLayer, templates.Bytes())
	}
	if d.Context.Len() == 0 {
		return nil
	}
	context := d.Context.Open()
	defer context.Close()
	if !utf8.Valid(context.Bytes()) || bytes.IndexByte(context.Bytes(), 0) >= 0 {
		return errors.New("the context is not UTF-8 text")
	}
	addBox(contextFile, contextLayer, context.Bytes())
	return nil
}

// openExtensions completes a pack whose record and variables have been read, with
// the content that envofs adds to the format.
func (p *Pack) openExtensions(trust manifestTrust) (err error) {
	p.applyMarks(trust)
	if p.record == nil { // nothing ties the other boxes to these variables
		return nil
	}
	if err := p.applyBindings(); err != nil {
		return err
	}
	crypto.Discreetly(func() { err = p.withBox(referencesFile, referencesLayer, p.applyTemplates) })
	if err != nil {
		return err
	}
	crypto.Discreetly(func() {
		err = p.withBox(contextFile, contextLayer, func(text []byte) error {
			p.Context = crypto.Seal(text)
			return nil
		})
	})
	return err
}

// withBox calls use with the plaintext of a box, if the pack has it.
func (p *Pack) withBox(name, layer string, use func(text []byte) error) error {
	if _, present := p.file(name); !present {
		return nil
	}
	text, err := p.openBox(name, layer)
	if err != nil {
		return err
	}
	defer text.Close()
	return use(text.Bytes())
}

func (p *Pack) applyTemplates(text []byte) error {
	position := positions(p.Env.Vars)
	for _, setting := range envfile.Read(text).Settings {
		i, found := position[setting.Name]
		if !found || setting.Template == nil {
			return fmt.Errorf("%s is malformed on line %d", referencesFile, setting.Line)
		}
		p.Env.Vars[i].Template = setting.Template
	}
	noteSources(p.Env.Vars)
	return nil
}
