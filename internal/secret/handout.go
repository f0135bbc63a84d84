package secret

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/pack"
)

// A Handout is what commands, agents and the files of a view may have of a pack.
// It is the one place that decides between a value and its stand-in: none of
// them takes a value from anywhere else.
type Handout struct {
	// Env has a stand-in wherever the pack has the value of a bound variable.
	Env pack.Env
	// Bindings are for the broker alone.
	Bindings []Binding
	// Pack still has the values.
	Pack *pack.Pack
	// overlaid are the team's bound values that this machine's own have replaced.
	// Other variables and logins may still hold them.
	overlaid []Binding
	// Err says why Env is empty, if the stand-ins could not be put in.
	Err error
}

// A Binding is a bound variable, and what commands get in place of its value.
type Binding struct {
	pack.Var
	StandIn string
}

// HandOut returns the Handout of p. Without a bound variable it costs nothing.
func HandOut(p *pack.Pack) Handout {
	h := Handout{Env: p.Env, Pack: p}
	replacements := map[string]crypto.Sealed{}
	for _, v := range p.Env.Vars {
		if v.Bound() {
			var standIn string
			withValue(v.Value, func(value []byte) { standIn = standInFor(p.Manifest.Ref(), v.Name, value) })
			h.Bindings = append(h.Bindings, Binding{v, standIn})
			replacements[v.Name] = crypto.Seal([]byte(standIn))
		}
	}
	if len(h.Bindings) == 0 {
		return h
	}
	for _, team := range p.Shared().Env.Vars {
		isOverlaid := func(b Binding) bool { return b.Name == team.Name && b.Value.Sum() != team.Value.Sum() }
		if i := slices.IndexFunc(h.Bindings, isOverlaid); i >= 0 {
			h.overlaid = append(h.overlaid, Binding{team, h.Bindings[i].StandIn})
		}
	}
	// This covers the variables whose references the pack remembers. Others may
	// have had a value pasted in.
	h.replace(replacements)
	veil := h.NewVeil()
	defer veil.Close()
	for _, v := range h.Env.Vars {
		if veiled, held := veil.Over(v.Value); held && !v.Bound() {
			replacements[v.Name] = veiled
		}
	}
	if len(replacements) > len(h.Bindings) {
		h.replace(replacements)
	}
	return h
}

func (h *Handout) replace(values map[string]crypto.Sealed) {
	var err error
	if h.Env, err = h.Pack.Env.Replace(values); err != nil {
		h.Env, h.Err = pack.Env{}, fmt.Errorf("no variable is given out, since the stand-ins cannot be put in: %w", err)
	}
}

// WithStandIns names the variables that are bound, or hold the value of one that is.
func (h Handout) WithStandIns() []string {
	if len(h.Bindings) == 0 {
		return nil
	}
	real := make(map[string]uint64, len(h.Env.Vars))
	for _, v := range h.Pack.Env.Vars {
		real[v.Name] = v.Value.Sum()
	}
	return h.Env.Names(func(v pack.Var) bool { return v.Value.Sum() != real[v.Name] })
}

// hidden returns the values that no command may get.
func (h Handout) hidden() []Binding { return slices.Concat(h.Bindings, h.overlaid) }

func withValue(sealed crypto.Sealed, use func(value []byte)) {
	value := sealed.Open()
	defer value.Close()
	crypto.Discreetly(func() { use(value.Bytes()) })
}

// Listing returns the listing of the variables, of the tokens that hold no bound
// value, and of more.
func (h Handout) Listing(tokens []login.Token, more ...Item) crypto.Sealed {
	veil := h.NewVeil()
	defer veil.Close()
	edition := Item{Kind: Edition, Name: h.Edition(tokens)}
	tokens = slices.DeleteFunc(slices.Clone(tokens), func(token login.Token) bool { return veil.Finds(token.Value) })
	return encode(h.Pack, h.Env, tokens, slices.Concat([]Item{edition}, h.fingerprints(), more))
}

// Edition names the values of a Listing by their sums. Those are keyed for this
// process, so the name gives no one a way to test a guess.
func (h Handout) Edition(tokens []login.Token) string {
	sums := binary.AppendUvarint(nil, h.Pack.Env.File.Sum())
	sums = binary.AppendUvarint(sums, h.Env.File.Sum())
	for _, token := range tokens {
		sums = binary.AppendUvarint(sums, token.Value.Sum())
	}
	return strconv.FormatUint(crypto.Seal(sums).Sum(), 36)
}

// AddBound adds the values of the bound variables, for a process that has opened
// the pack itself. No command gets them, and they are masked.
func (s *Set) AddBound(h Handout) {
	for _, b := range h.hidden() {
		value := b.Value.Open()
		s.texts = append(s.texts, value)
		s.add(b.Name, value.Bytes())
	}
}

// A Veil puts stand-ins over the bound values in other content. Like masking, it
// knows a value that is escaped or in base64, and none that is too short to tell
// from chance. It leaves parts alone, which one key may share with another.
type Veil struct {
	matcher *mask.Matcher // its names are the stand-ins; nil without a binding
	plain   crypto.Secret
}

// NewVeil returns a Veil over all that h hides.
func (h Handout) NewVeil() *Veil { return NewVeil(h.hidden()...) }

// NewVeil returns a Veil over the values of bindings. It must be closed.
func NewVeil(bindings ...Binding) *Veil {
	if len(bindings) == 0 {
		return new(Veil)
	}
	var secrets []mask.Secret
	for _, b := range bindings {
		value := b.Value.Open()
		defer value.Close()
		secrets = append(secrets, mask.Secret{Name: b.StandIn, Value: value.Bytes()})
	}
	return &Veil{matcher: mask.New(secrets)}
}

// Over returns content without the bound values, and whether it held one.
func (v *Veil) Over(content crypto.Sealed) (veiled crypto.Sealed, held bool) {
	if v.matcher == nil {
		return content, false
	}
	veiled = content
	crypto.Discreetly(func() {
		defer v.plain.Truncate(0)
		plain := content.AppendTo(&v.plain)
		places := v.matcher.Locate(plain)
		if len(places) == 0 {
			return
		}
		var text crypto.Secret
		defer text.Close()
		done := 0
		for _, place := range places {
			text.Write(plain[done:place.Start])
			text.WriteString(place.Name)
			done = place.End
		}
		text.Write(plain[done:])
		veiled, held = crypto.Seal(text.Bytes()), true
	})
	return veiled, held
}

// Finds reports whether content holds a bound value.
func (v *Veil) Finds(content crypto.Sealed) bool {
	_, held := v.Over(content)
	return held
}

// Close wipes the values.
func (v *Veil) Close() {
	if v.matcher != nil {
		v.matcher.Close()
	}
	v.plain.Close()
}
