// Package inplace reads and writes JSON without copying it to the Go heap,
// where a secret could not be wiped and a bundle would be held twice.
package inplace

import (
	"errors"
	"slices"

	"github.com/segmentio/encoding/json"
)

// No file of ours or of a harness comes near these. They bound the memory that a damaged one takes.
const (
	maxDepth  = 32
	maxValues = 1 << 14 // in a tree from Parse
	maxFields = 128     // in the objects that Read holds at one time
)

// errSyntax stands in for the tokenizer's own errors, which quote the input.
var errSyntax = errors.New("it is cut short or is not a JSON object")

// A Value is a JSON value and its place in a text. Its bytes are slices of that
// text. The zero Value stands for an absent one.
type Value struct {
	// Key is the value's name in its object, without the quotes.
	Key     []byte
	Raw     []byte
	Span    Span
	Members []Value // of an object or an array
}

// A Span is a range of offsets in a text.
type Span struct{ Start, End int }

// Parse returns the object in text, which it does not change, or the zero Value
// if text is anything else.
func Parse(text []byte) Value {
	root, err := walk(text, maxValues, func(*Value, []Value) (bool, error) { return true, nil })
	// The tokenizer alone lets missing commas and colons through.
	if err != nil || !json.Valid(text) {
		return Value{}
	}
	return root
}

// IsObject reports whether v is a JSON object.
func (v Value) IsObject() bool { return v.startsWith('{') }

// IsString reports whether v is a JSON string.
func (v Value) IsString() bool { return v.startsWith('"') }

func (v Value) startsWith(first byte) bool { return len(v.Raw) > 0 && v.Raw[0] == first }

// Get returns a member of an object. Of a repeated one it returns the last, as JavaScript does.
func (v Value) Get(key string) Value {
	for _, member := range slices.Backward(v.Members) {
		if string(member.Key) == key {
			return member
		}
	}
	return Value{}
}

// Text returns what stands between the quotes of a string, escapes included,
// and nil for any other value.
func (v Value) Text() []byte {
	if !v.IsString() {
		return nil
	}
	return v.Raw[1 : len(v.Raw)-1]
}

// walk returns the object in text. It shows each value inside that to keep once
// the value is complete, along with the containers around it, outermost first.
// Only the values that are kept become members, and at most limit may be.
func walk(text []byte, limit int, keep func(v *Value, around []Value) (bool, error)) (Value, error) {
	var open, spare []Value // spare is the memory of a container that was not kept
	var key []byte
	var v Value
	kept := 0
	tokens := json.NewTokenizer(text)
	for tokens.Next() && len(open) <= maxDepth && kept <= limit {
		end := len(text) - tokens.Remaining()
		v = Value{Key: key, Span: Span{end - len(tokens.Value), end}}
		switch delim := tokens.Delim; {
		case len(open) == 0 && delim != '{':
			return Value{}, errSyntax
		case delim == '{' || delim == '[':
			v.Members, spare = spare, nil
			open, key = append(open, v), nil
			continue
		case delim == '}' || delim == ']':
			v, open = open[len(open)-1], open[:len(open)-1]
			v.Span.End = end
		case delim != 0:
			continue
		case tokens.IsKey:
			key = Value{Raw: tokens.Value}.Text()
			continue
		}
		v.Raw, key = text[v.Span.Start:end], nil
		if len(open) == 0 {
			if tokens.Next() || tokens.Err != nil {
				break
			}
			return v, nil
		}
		wanted, err := keep(&v, open)
		switch {
		case err != nil:
			return Value{}, err
		case wanted:
			parent := &open[len(open)-1]
			parent.Members = append(parent.Members, v)
			kept++
		case v.Members != nil:
			kept -= len(v.Members)
			spare = v.Members[:0]
		}
	}
	return Value{}, errSyntax
}
