package pack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

const exposureFile, exposureLayer = "exposed.enc", "exposed"

// An Exposure says which values a former member could read. It goes by the values
// and not by their names, so that only a new value ends a warning, and the return
// of the old one brings it back.
type Exposure struct {
	// Values has the name of such a member, by the fingerprint of the value.
	Values map[string]string `json:"values"`
	// Rotate has the items of this version whose values are among those.
	Rotate Rotation `json:"rotate"`
}

// A Rotation is the items that need new values, by the former member who could read them.
type Rotation map[string][]Item

// Exposure returns what the pack's writer has recorded.
func (p *Pack) Exposure() (e Exposure, err error) {
	e.Rotate = Rotation{}
	if _, present := p.file(exposureFile); !present || p.Members == nil {
		return e, nil
	}
	text, err := p.openBox(exposureFile, exposureLayer)
	if err != nil {
		return e, err
	}
	defer text.Close()
	if err := json.Unmarshal(text.Bytes(), &e); err != nil {
		return e, fmt.Errorf("%s: %w", exposureFile, err)
	}
	return e, nil
}

func (p *Pack) sealExposure(e Exposure) File {
	text, _ := json.Marshal(e) // it has no type that can fail
	box := crypto.SealBox(p.key, p.Manifest.context(exposureLayer), text)
	return File{Path: exposureFile, Content: crypto.Seal(box.Indented())}
}

// fingerprints returns a short hash of each login, and of each variable that keep accepts.
func (p *Pack) fingerprints(keep func(Var) bool) map[Item]string {
	const digits = 16
	prints := map[Item]string{}
	crypto.Discreetly(func() {
		for _, v := range p.Env.Vars {
			if !v.FromAuth && v.Value.Len() > 0 && keep(v) {
				prints[Item{VariableItem, v.Name}] = digestOf(v.Value).String()[:digits]
			}
		}
		for _, c := range p.Credentials {
			prints[Item{LoginItem, c.Provider}] = digestOf(c.Data).String()[:digits]
		}
	})
	return prints
}

// Inherit adds the values of an earlier Exposure.
func (e *Exposure) Inherit(earlier Exposure) {
	if e.Values == nil {
		e.Values = map[string]string{}
	}
	maps.Copy(e.Values, earlier.Values)
}

// Add notes that a former member could read p.
func (e *Exposure) Add(p *Pack, member string) {
	values := map[string]string{}
	for _, fingerprint := range p.fingerprints(func(Var) bool { return true }) {
		values[fingerprint] = member
	}
	e.Inherit(Exposure{Values: values})
}

// Apply sets Rotate for p. isSecret tells the variables that are worth rotating.
func (e *Exposure) Apply(p *Pack, isSecret func(Var) bool) {
	e.Rotate = Rotation{}
	if len(e.Values) == 0 {
		return
	}
	prints := p.fingerprints(isSecret)
	const mostValues = 8000 // so that the box stays within its limit
	if len(e.Values) > mostValues {
		inUse := slices.Sorted(maps.Values(prints))
		maps.DeleteFunc(e.Values, func(fingerprint, _ string) bool {
			_, found := slices.BinarySearch(inUse, fingerprint)
			return !found
		})
	}
	for _, item := range sortedItems(prints, nil) {
		if member, exposed := e.Values[prints[item]]; exposed {
			e.Rotate[member] = append(e.Rotate[member], item)
		}
	}
}

// Warnings returns a sentence for each former member who knows a value that is still in use.
func (r Rotation) Warnings() (warnings []string) {
	for _, member := range slices.Sorted(maps.Keys(r)) {
		var names []string
		for _, item := range r[member] {
			names = append(names, item.String())
		}
		warnings = append(warnings, fmt.Sprintf("%s was removed, and could read these, which have not changed since: %s", member, strings.Join(names, ", ")))
	}
	return warnings
}
