// Package inplace reads and writes JSON without copying it to the Go heap,
// where a secret could not be wiped and a bundle would be held twice.
package inplace

import (
	"errors"
	"slices"

	"github.com/segmentio/encoding/json"
)

// The formats are two levels deep and have a handful of fields. The slack is
// for fields that a later writer may add.
const (
	maxDepth  = 32
	maxFields = 64
)

// ErrSyntax stands in for the tokenizer's own errors, which quote the input.
var ErrSyntax = errors.New("it is cut short or is not a JSON object")

// An Object holds the strings and numbers of a JSON object. They are slices
// of the text that it was read from.
type Object []field

type field struct{ key, value []byte }

// Get returns the value of a field, or nil if there is none. Of a repeated
// field it returns the last, as JavaScript does.
func (o Object) Get(key string) []byte {
	for _, f := range slices.Backward(o) {
		if string(f.key) == key {
			return f.value
		}
	}
	return nil
}

// Read returns the object in text. It calls each for the objects in the array
// named list, reusing the Object but not the values. Escaped strings are
// decoded over themselves, so text is no longer JSON afterwards.
func Read(text []byte, list string, each func(Object) error) (Object, error) {
	var top, element Object
	var key []byte
	var inList, closed bool
	tokens := json.NewTokenizer(text)
	if !tokens.Next() || tokens.Delim != '{' {
		return nil, ErrSyntax
	}
	for tokens.Next() {
		if closed || tokens.Depth > maxDepth || len(top) > maxFields || len(element) > maxFields {
			return nil, ErrSyntax
		}
		switch delim, depth := tokens.Delim, tokens.Depth; {
		case delim == '}' && depth == 0:
			closed = true
		case depth == 1 && (delim == '[' || delim == ']'):
			inList = delim == '[' && each != nil && string(key) == list
		case delim == '}' && depth == 2 && inList:
			if err := each(element); err != nil {
				return nil, err
			}
			element = element[:0]
		case delim != 0 || tokens.Value.Null():
		case tokens.IsKey:
			key = scalar(tokens)
		case depth == 1:
			top = append(top, field{key, scalar(tokens)})
		case depth == 3 && inList:
			element = append(element, field{key, scalar(tokens)})
		}
	}
	if tokens.Err != nil || !closed {
		return nil, ErrSyntax
	}
	return top, nil
}

func scalar(tokens *json.Tokenizer) []byte {
	value := tokens.Value
	if !value.String() {
		return value
	}
	value = value[1 : len(value)-1]
	if tokens.Kind() == json.Unescaped {
		return value
	}
	decoded := AppendUnescaped(value[:0], value)
	clear(value[len(decoded):])
	return decoded
}
