package pack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/members"
)

const exposureFile, exposureLayer = "exposed.enc", "exposed"

// An Exposure has the former members who could read a value, by its fingerprint. It
// goes by the values and not by their names, so that only a new value ends a warning,
// and the return of the old one brings it back.
type Exposure map[string][]formerMember

// A formerMember has a locator too, since a name may be given to a new key.
type formerMember struct {
	Name    string `json:"name"`
	Locator string `json:"locator"`
}

// A Rotation is the items of one version that need new values, and who could read them.
type Rotation struct {
	Items   []Item   `json:"items"`
	Members []string `json:"members"`
}

// exposureRecord is the content of exposed.enc.
type exposureRecord struct {
	Groups []exposureGroup `json:"groups"`
	Rotate Rotation        `json:"rotate"`
}

// An exposureGroup is the values that the same former members could read.
type exposureGroup struct {
	Members []formerMember `json:"members"`
	Values  []string       `json:"values"`
}

func (p *Pack) openExposure() (r exposureRecord, err error) {
	r.Rotate = Rotation{[]Item{}, []string{}}
	if _, present := p.file(exposureFile); !present || p.Members == nil {
		return r, nil
	}
	text, err := p.openBox(exposureFile, exposureLayer)
	if err != nil {
		return r, err
	}
	defer text.Close()
	if err := json.Unmarshal(text.Bytes(), &r); err != nil {
		return r, fmt.Errorf("%s: %w", exposureFile, err)
	}
	return r, nil
}

// Rotation returns what the pack's writer found to need new values.
func (p *Pack) Rotation() (Rotation, error) {
	r, err := p.openExposure()
	return r.Rotate, err
}

// Warning is empty if nothing needs a new value.
func (r Rotation) Warning() string {
	if len(r.Items) == 0 {
		return ""
	}
	verb := "was"
	if len(r.Members) > 1 {
		verb = "were"
	}
	return fmt.Sprintf("%s %s removed, and could read these, which have not changed since: %s", message.Some(r.Members), verb, message.All(r.Items))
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

func (e Exposure) note(fingerprint string, former formerMember) {
	if !slices.Contains(e[fingerprint], former) {
		e[fingerprint] = append(e[fingerprint], former)
	}
}

// Inherit adds what an earlier version has recorded, but for those who are members again.
func (e Exposure) Inherit(earlier *Pack, now *members.List) error {
	r, err := earlier.openExposure()
	for _, group := range r.Groups {
		for _, former := range group.Members {
			if _, isBack := now.Located(former.Locator); isBack {
				continue
			}
			for _, fingerprint := range group.Values {
				e.note(fingerprint, former)
			}
		}
	}
	return err
}

// Add notes that a former member could read p.
func (e Exposure) Add(p *Pack, m members.Member) {
	former := formerMember{m.Name, p.Members.Locator(m.Identity)}
	for _, fingerprint := range p.fingerprints(func(Var) bool { return true }) {
		e.note(fingerprint, former)
	}
}

// AddAll notes all that other has.
func (e Exposure) AddAll(other Exposure) {
	for fingerprint, formers := range other {
		for _, former := range formers {
			e.note(fingerprint, former)
		}
	}
}

// Rotation returns the items of p that have an exposed value. isSecret tells the
// variables that are worth rotating.
func (e Exposure) Rotation(p *Pack, isSecret func(Var) bool) Rotation {
	return e.rotation(p.fingerprints(isSecret))
}

func (e Exposure) rotation(prints map[Item]string) Rotation {
	r := Rotation{[]Item{}, []string{}}
	for _, item := range sortedItems(prints, nil) {
		if len(e[prints[item]]) > 0 {
			r.Items = append(r.Items, item)
		}
		for _, former := range e[prints[item]] {
			if !slices.Contains(r.Members, former.Name) {
				r.Members = append(r.Members, former.Name)
			}
		}
	}
	return r
}

// seal returns the exposed.enc of p.
func (e Exposure) seal(p *Pack, isSecret func(Var) bool) File {
	prints, inUse := p.fingerprints(isSecret), map[string]bool{}
	for _, fingerprint := range prints {
		inUse[fingerprint] = true
	}
	r := exposureRecord{Rotate: e.rotation(prints)}
	for _, keepRetired := range []bool{true, false} { // values that are not in use go if the box would be too large
		r.Groups = e.groups(func(fingerprint string) bool { return keepRetired || inUse[fingerprint] })
		if len(marshal(r)) <= MaxSecretsSize {
			break
		}
	}
	box := crypto.SealBox(p.key, p.Manifest.context(exposureLayer), marshal(r))
	return File{Path: exposureFile, Content: crypto.Seal(box.Indented())}
}

func marshal(r exposureRecord) []byte {
	text, _ := json.Marshal(r) // it has no type that can fail
	return text
}

func (e Exposure) groups(keep func(fingerprint string) bool) (groups []exposureGroup) {
	for _, fingerprint := range slices.Sorted(maps.Keys(e)) {
		if !keep(fingerprint) {
			continue
		}
		i := slices.IndexFunc(groups, func(g exposureGroup) bool { return slices.Equal(g.Members, e[fingerprint]) })
		if i < 0 {
			i, groups = len(groups), append(groups, exposureGroup{Members: e[fingerprint]})
		}
		groups[i].Values = append(groups[i].Values, fingerprint)
	}
	return groups
}
