// Package oauth reads and rewrites the credential files of agent harnesses, and
// exchanges their refresh tokens.
//
// Tokens come and go as [crypto.Sealed]. Only [Issuer.Refresh] lets one reach
// the Go heap, inside net/http.
package oauth

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// Tokens are what an issuer grants. Any of them may be absent.
type Tokens struct {
	Access, Refresh, ID crypto.Sealed
	// Replaced is the access token before Access, which may work for a while yet.
	Replaced crypto.Sealed
	// Expires is when Access stops working.
	Expires time.Time
	// Issued is known only for tokens that envofs obtained itself.
	Issued time.Time
}

// Usable reports whether the access token works at that time, as far as is known.
func (t Tokens) Usable(now time.Time) bool {
	return t.Access.Len() > 0 && (t.Expires.IsZero() || now.Before(t.Expires))
}

// An Entry is one OAuth login in a credential file.
type Entry struct {
	Tokens
	// Name tells the entries of one file apart. It is empty for a harness's only login.
	Name string
	// Account identifies the user, where the file tells.
	Account string
	// Issuer is nil if envofs cannot renew the entry.
	Issuer *Issuer
	// Reusable is set if the refresh token survives its use, so that a harness may be given it.
	Reusable bool
	// Incidental is set for a login that the harness can start without.
	Incidental bool

	parsed Tokens
	places places
}

// places are where the members of Tokens stand in a file.
type places struct{ access, refresh, id, expires, issued span }

// A File is a provider's credential file.
type File struct {
	// Entries may be given other Tokens, which Text then writes.
	Entries []Entry
	// Understood is false for an unknown provider, and for text that is no JSON object.
	Understood bool
	// HasKey is set if the file holds a credential that is not OAuth, such as an API key.
	HasKey bool

	text crypto.Sealed
}

// Parse reads a credential file. One that it does not understand has no entries.
func Parse(provider string, text crypto.Sealed) File {
	f := File{text: text}
	if read := shapeOf(provider); read != nil {
		withPlain(text, func(plain []byte) {
			if root := parseJSON(plain); root.is('{') {
				f.Understood = true
				read(&f, root)
			}
		})
	}
	return f
}

// Clone returns a File whose entries can be changed apart from f's.
func (f File) Clone() File {
	f.Entries = slices.Clone(f.Entries)
	return f
}

// Dead reports whether the file is certainly of no more use: every login in it
// has expired and has no refresh token, and it holds nothing else.
func (f File) Dead(now time.Time) bool {
	return len(f.Entries) > 0 && !f.HasKey && !slices.ContainsFunc(f.Entries, func(e Entry) bool {
		return e.Usable(now) || e.Refresh.Len() > 0
	})
}

// Text returns the file with the present Tokens of its entries. All else stays
// byte for byte, and a token for which the file has no field is left out.
func (f File) Text() crypto.Sealed {
	edits := map[span]func(*crypto.Secret){}
	for _, e := range f.Entries {
		e.addEdits(edits)
	}
	delete(edits, span{})
	var text crypto.Sealed
	withPlain(f.text, func(plain []byte) {
		var out crypto.Secret
		defer out.Close()
		copied := 0
		for _, place := range slices.SortedFunc(maps.Keys(edits), func(a, b span) int { return a.start - b.start }) {
			out.Write(plain[copied:place.start])
			edits[place](&out)
			copied = place.end
		}
		out.Write(plain[copied:])
		text = crypto.Seal(out.Bytes())
	})
	return text
}

func (e Entry) addEdits(edits map[span]func(*crypto.Secret)) {
	token := func(place span, was, is crypto.Sealed) {
		if is.Sum() != was.Sum() {
			edits[place] = func(out *crypto.Secret) { writeString(out, is) }
		}
	}
	literal := func(place span, text string) {
		edits[place] = func(out *crypto.Secret) { out.WriteString(text) }
	}
	token(e.places.access, e.parsed.Access, e.Access)
	token(e.places.refresh, e.parsed.Refresh, e.Refresh)
	token(e.places.id, e.parsed.ID, e.ID)
	if !e.Expires.Equal(e.parsed.Expires) {
		literal(e.places.expires, strconv.FormatInt(e.Expires.UnixMilli(), 10))
	}
	if !e.Issued.IsZero() {
		literal(e.places.issued, strconv.Quote(e.Issued.UTC().Format(time.RFC3339)))
	}
}

func writeString(out *crypto.Secret, text crypto.Sealed) {
	withPlain(text, func(plain []byte) { inplace.WriteString(out, plain) })
}

// withPlain lends the plaintext to use, and wipes it afterwards.
func withPlain(sealed crypto.Sealed, use func(plain []byte)) {
	crypto.Discreetly(func() {
		var plain crypto.Secret
		defer plain.Close()
		use(sealed.AppendTo(&plain))
	})
}
