package login

import (
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

// A servedFile is a credential file of a mount's current pack.
type servedFile struct {
	pack.Auth
	packed    credentialFile
	renewable []renewableEntry
	content   crypto.Sealed
}

type renewableEntry struct {
	index int // in packed.entries
	*renewer
}

// current returns a copy of the file with the latest tokens.
func (f *servedFile) current() credentialFile {
	file := f.packed
	file.entries = slices.Clone(file.entries)
	for _, e := range f.renewable {
		file.entries[e.index].tokenSet = e.tokens
	}
	return file
}

// render makes the content, without the refresh tokens that work only once.
func (f *servedFile) render() {
	file := f.current()
	for i, e := range file.entries {
		if !e.reusable {
			file.entries[i].refresh = crypto.Sealed{}
		}
	}
	f.content = file.text()
}

func (f *servedFile) login() Login {
	l := Login{Provider: f.Provider, TargetPath: f.TargetPath, Content: f.content, endless: f.packed.hasKey}
	for _, e := range f.current().entries {
		switch {
		case e.incidental:
		case e.expires.IsZero() || e.reusable && e.refresh.Len() > 0:
			l.endless = true
		default:
			if l.Expires.IsZero() || e.expires.Before(l.Expires) {
				l.Expires = e.expires
			}
			if e.expires.After(l.lastExpires) {
				l.lastExpires = e.expires
			}
		}
	}
	for _, e := range f.renewable {
		if e.problem != nil && l.Problem == nil {
			l.Problem = inEntry(e.name, e.problem)
		}
		l.Renewable = l.Renewable || !e.isBarred()
	}
	return l
}
