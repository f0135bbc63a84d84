package login

import (
	"slices"
	"strconv"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// A credentialFile is the file in which a harness keeps its logins.
type credentialFile struct {
	// entries may be given other tokens, which text then writes.
	entries []entry
	// understood is false for an unknown provider, and for text that is no JSON object.
	understood bool
	// hasKey is set if the file holds a credential that is not OAuth, such as an API key.
	hasKey bool

	original crypto.Sealed
}

// An entry is one OAuth login in a credential file.
type entry struct {
	tokenSet
	// name tells the entries of one file apart. It is empty for a harness's only login.
	name string
	// account identifies the user, where the file tells.
	account string
	// issuer is nil if envofs cannot renew the entry.
	issuer *issuer
	// reusable is set if the refresh token survives its use, so that a harness may be given it.
	reusable bool
	// incidental is set for a login that the harness can start without.
	incidental bool

	original tokenSet
	// at is where each part of the tokenSet stands in the file, if it does.
	at struct{ access, refresh, id, expires, issued inplace.Span }
}

func (e entry) canRenew() bool { return e.issuer != nil && e.refresh.Len() > 0 }

// parseFile reads a credential file. One that it does not understand has no entries.
func parseFile(provider string, text crypto.Sealed) credentialFile {
	f := credentialFile{original: text}
	if read := formatOf(provider); read != nil {
		withPlain(text, func(plain []byte) {
			if root := inplace.Parse(plain); root.IsObject() {
				f.understood = true
				read(&f, root)
			}
		})
	}
	return f
}

// isDead reports whether the file is certainly of no more use: every login in it
// has expired and has no refresh token, and it holds nothing else.
func (f credentialFile) isDead(now time.Time) bool {
	isAlive := func(e entry) bool { return e.isUsable(now) || e.refresh.Len() > 0 }
	return len(f.entries) > 0 && !f.hasKey && !slices.ContainsFunc(f.entries, isAlive)
}

// An edit puts a JSON value in the place of another.
type edit struct {
	at    inplace.Span
	write func(out *crypto.Secret)
}

// text returns the file with the present tokens of its entries. All else stays
// byte for byte, and a token for which the file has no field is left out.
func (f credentialFile) text() (text crypto.Sealed) {
	var edits []edit
	for _, e := range f.entries {
		edits = append(edits, e.edits()...)
	}
	edits = slices.DeleteFunc(edits, func(e edit) bool { return e.at == inplace.Span{} })
	slices.SortFunc(edits, func(a, b edit) int { return a.at.Start - b.at.Start })

	withPlain(f.original, func(plain []byte) {
		var out crypto.Secret
		defer out.Close()
		copied := 0
		for _, e := range edits {
			out.Write(plain[copied:e.at.Start])
			e.write(&out)
			copied = e.at.End
		}
		out.Write(plain[copied:])
		text = crypto.Seal(out.Bytes())
	})
	return text
}

// edits returns what has changed in e since it was read.
func (e entry) edits() (edits []edit) {
	token := func(at inplace.Span, was, is crypto.Sealed) {
		if is.Sum() != was.Sum() {
			edits = append(edits, edit{at, func(out *crypto.Secret) { writeString(out, is) }})
		}
	}
	literal := func(at inplace.Span, text string) {
		edits = append(edits, edit{at, func(out *crypto.Secret) { out.WriteString(text) }})
	}
	token(e.at.access, e.original.access, e.access)
	token(e.at.refresh, e.original.refresh, e.refresh)
	token(e.at.id, e.original.id, e.id)
	if !e.expires.Equal(e.original.expires) {
		literal(e.at.expires, strconv.FormatInt(e.expires.UnixMilli(), 10))
	}
	if !e.issued.IsZero() {
		literal(e.at.issued, strconv.Quote(e.issued.UTC().Format(time.RFC3339)))
	}
	return edits
}
