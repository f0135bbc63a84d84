package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"hash/maphash"
	"slices"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// A speller writes the forms of one secret after another into a Matcher.
type speller struct {
	*Matcher
	exactForms, looseForms []storedForm

	origin *origin // of the current secret
	// The texts that the current secret has already. Most styles change nothing.
	seen map[spelling]bool
	seed maphash.Seed

	once, twice, squeezed scratch // a value after one rewriting, after a second, and squeezed
}

// A storedForm is a form in the arena, which moves as it grows.
type storedForm struct {
	Range
	origin *origin
}

// A spelling identifies a text, and what has been done with it.
type spelling struct {
	hash uint64
	use  use
}

type use uint8

const (
	useExact use = iota
	useLoose
	useParts
	useInJSON
)

// A scratch is locked memory that is written over and over.
type scratch struct{ crypto.Secret }

// room returns an empty slice to which size bytes can be appended in place.
func (s *scratch) room(size int) []byte {
	if missing := size - len(s.Bytes()); missing > 0 {
		s.Extend(missing)
	}
	return s.Bytes()[:0]
}

func (s *scratch) rewrite(text []byte, escape escaper) []byte {
	return escape(s.room(mostGrowth*len(text)), text)
}

func (m *Matcher) build(secrets []Secret) {
	s := speller{Matcher: m, seen: map[spelling]bool{}, seed: maphash.MakeSeed()}
	defer s.once.Close()
	defer s.twice.Close()
	defer s.squeezed.Close()
	s.reserve(secrets)
	for _, secret := range secrets {
		if secret.Fingerprint != nil {
			m.fingerprints.add(secret)
		} else {
			s.spell(secret, false)
		}
	}
	s.index(len(secrets))
}

// index makes the searches' tables, which for many secrets is most of the work.
func (s *speller) index(secrets int) {
	steps := []func(){
		s.parts.makeTable, s.parts.makeFilter,
		func() { s.exact = s.formSet(s.exactForms) },
		func() { s.loose = s.formSet(s.looseForms) },
	}
	const worthAThread = 100
	if secrets < worthAThread {
		for _, step := range steps {
			step()
		}
		return
	}
	_ = crypto.InParallel(len(steps), func(i int) error {
		steps[i]()
		return nil
	})
}

// reserve maps about as much memory as tokens need, since each growth costs four system calls.
func (s *speller) reserve(secrets []Secret) {
	size, longest := 0, 0
	for _, secret := range secrets {
		size += len(secret.Value)
		longest = max(longest, len(secret.Value))
	}
	s.once.room(mostGrowth * longest)
	s.twice.room(2 * mostGrowth * longest)
	s.squeezed.room(2 * longest)
	s.arena.Extend(12 * size)
	s.arena.Truncate(0)
	s.parts.text.Extend(8 * size)
	s.parts.text.Truncate(0)
	s.exactForms, s.looseForms = make([]storedForm, 0, 10*len(secrets)), make([]storedForm, 0, 10*len(secrets))
}

func (s *speller) formSet(stored []storedForm) formSet {
	forms := make([]form, len(stored))
	for i, f := range stored {
		forms[i] = form{s.arena.Bytes()[f.Start:f.End], f.origin}
	}
	return newFormSet(forms)
}

func (s *speller) spell(secret Secret, inner bool) {
	if len(secret.Value) < MinLength {
		s.spellLabelled(secret)
		return
	}
	// A shell's $(…) drops the line end that a value from a file has.
	value := bytes.Trim(secret.Value, "\r\n")
	if len(value) < MinLength {
		value = secret.Value
	}
	var layout Layout
	if secret.Divide != nil {
		layout = secret.Divide(value, func(text []byte, divide Divider) {
			s.spell(Secret{Name: secret.Name, Value: text, Divide: divide}, true)
		})
	}
	clear(s.seen)

	s.origin = &origin{name: secret.Name, inner: inner}
	s.spellBase64(value, layout.Random)
	if len(value) < len(secret.Value) {
		s.spellBase64(secret.Value, nil)
	}
	s.spellHex(value, layout.Random)

	s.origin = &origin{name: secret.Name, inner: inner, lead: layout.Lead}
	s.spellEscaped(value)
	s.addParts(value, layout.Random)

	s.origin = &origin{name: secret.Name, inner: true}
	for _, r := range layout.Random {
		if random := value[r.Start:r.End]; !inplace.ConsistsOf(random, neverEscaped) {
			s.spellEscapedParts(random)
			s.spellCrowdedParts(random)
		}
	}
}

// spellEscaped adds value as it is, and escaped in every style.
func (s *speller) spellEscaped(value []byte) {
	s.add(value)
	if inplace.ConsistsOf(value, neverEscaped) {
		return
	}
	s.eachEncoding(value, s.add)
	// A transcript is JSON, and holds what other programs have written.
	alsoInJSON := func(escape escaper) {
		text := s.once.rewrite(value, escape)
		if !bytes.Equal(text, value) && s.isNew(useInJSON, text) {
			s.add(text)
			s.add(s.twice.rewrite(text, plainJSON.escape))
		}
	}
	for _, style := range quoteStyles {
		if style.changes(value) {
			alsoInJSON(style.escape)
		}
	}
	alsoInJSON(plainJSON.escape)
	alsoInJSON(addCarriageReturns)
	alsoInJSON(joinWords)
}

// eachEncoding calls use with what JSON and URL encoders make of text, where that is something else.
func (s *speller) eachEncoding(text []byte, use func([]byte)) {
	// Styles that agree on the sample agree on the text, which is much longer.
	sample := s.sample(text)
	tried := append(make([]uint64, 0, 32), maphash.Bytes(s.seed, sample))
	try := func(escape escaper) {
		if hash := maphash.Bytes(s.seed, s.once.rewrite(sample, escape)); !slices.Contains(tried, hash) {
			tried = append(tried, hash)
			use(s.once.rewrite(text, escape))
		}
	}
	for _, style := range jsonStyles {
		try(style.escape)
	}
	for _, style := range urlStyles {
		try(style.escape)
	}
}

// sample returns what an encoder might change in text, with each ASCII character once.
func (s *speller) sample(text []byte) []byte {
	sample := s.twice.room(len(text))
	var seen [utf8.RuneSelf]bool
	for _, c := range text {
		switch {
		case c >= utf8.RuneSelf:
			sample = append(sample, c)
		case !seen[c] && !neverEscaped(c):
			sample = append(sample, c)
			seen[c] = true
		}
	}
	return sample
}

// spellEscapedParts indexes the encodings of a random part that squeezing does not undo.
func (s *speller) spellEscapedParts(random []byte) {
	s.isNew(useParts, s.squeeze(random, always))
	s.eachEncoding(random, func(text []byte) { s.addParts(text, []Range{{0, len(text)}}) })
}

// spellCrowdedParts covers the parts with so many quotes, backslashes or spaces
// that too little is left for a window. Each is sought as a value of its own.
func (s *speller) spellCrowdedParts(random []byte) {
	// Beyond the length of a password, every style of every part would take too much memory.
	const longestPassword = 256
	for i := range len(random) - PartLength + 1 {
		part := random[i : i+PartLength]
		switch left := len(s.squeeze(part, afterAnything)); {
		case left >= windowSize, bytes.Count(part, []byte(" ")) > PartLength/2: // indentation
		case left >= minLoose || len(random) > longestPassword:
			s.add(part)
			s.addLoose(s.squeeze(part, afterAnything)) // after a backslash, a first "n" is squeezed out too
		default:
			s.spellEscaped(part)
		}
	}
}

// spellBase64 adds what value becomes after 0, 1 or 2 other bytes. A character
// at either end may also hold bits of a neighbour, so the shortest form goes
// without; the longer ones are for a value at the end of the encoded data.
func (s *speller) spellBase64(value []byte, random []Range) {
	encodedRandom := make([]Range, len(random))
	for before := range 3 {
		source := append(s.twice.room(before+len(value)), "\x00\x00"[:before]...)
		source = append(source, value...)
		first, shared := (8*before+5)/6, 8*len(source)/6
		for i, r := range random {
			encodedRandom[i] = Range{(8*(before+r.Start)+5)/6 - first, 8*(before+r.End)/6 - first}
		}
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := alphabet.AppendEncode(s.once.room(alphabet.EncodedLen(len(source))), source)[first:]
			s.addWithPrefixes(text, len(bytes.TrimRight(text, "=")), shared-first)
			s.addParts(text[:shared-first], encodedRandom)
			if !bytes.ContainsAny(text, "+/") {
				break // the other alphabet would give the same
			}
		}
	}
}

// spellHex adds value as xxd and od show it. Their lines are interrupted by
// offsets, so it is the parts that find a long value.
func (s *speller) spellHex(value []byte, random []Range) {
	text := hex.AppendEncode(s.once.room(hex.EncodedLen(len(value))), value)
	if len(random) == 0 {
		s.addLoose(text)
		return
	}
	encodedRandom := make([]Range, len(random))
	for i, r := range random {
		encodedRandom[i] = Range{hex.EncodedLen(r.Start), hex.EncodedLen(r.End)}
	}
	s.addParts(text, encodedRandom)
}

// addWithPrefixes adds base64, and its prefixes of these descending lengths.
func (s *speller) addWithPrefixes(text []byte, lengths ...int) {
	whole := s.store(text)
	s.exactForms = append(s.exactForms, whole)
	s.looseForms = append(s.looseForms, whole)
	for _, length := range lengths {
		if length < whole.End-whole.Start {
			whole.End = whole.Start + length
			s.exactForms = append(s.exactForms, whole)
			s.looseForms = append(s.looseForms, whole)
		}
	}
}

// add gives a form to the exact search, and what squeezing leaves of it to the loose one.
func (s *speller) add(text []byte) {
	if len(text) < MinLength || !s.isNew(useExact, text) {
		return
	}
	s.exactForms = append(s.exactForms, s.store(text))
	s.addLoose(s.squeeze(text, always))
}

func (s *speller) addLoose(squeezed []byte) {
	if len(squeezed) >= minLoose && s.isNew(useLoose, squeezed) {
		s.looseForms = append(s.looseForms, s.store(squeezed))
	}
}

func (s *speller) addParts(text []byte, random []Range) {
	if len(random) > 0 && s.isNew(useParts, s.squeeze(text, always)) {
		s.parts.add(s.origin.name, text, random)
	}
}

func (s *speller) store(text []byte) storedForm {
	start := len(s.arena.Bytes())
	s.arena.Write(text)
	return storedForm{Range{start, start + len(text)}, s.origin}
}

func (s *speller) squeeze(text []byte, under uint8) []byte {
	return appendSqueezed(s.squeezed.room(len(text)), text, under)
}

// isNew reports whether the current secret has yet to give text to this use, and notes that it now has.
func (s *speller) isNew(u use, text []byte) bool {
	key := spelling{maphash.Bytes(s.seed, text), u}
	if s.seen[key] {
		return false
	}
	s.seen[key] = true
	return true
}
