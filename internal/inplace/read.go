package inplace

import "bytes"

// An Object holds the strings and numbers of a JSON object, decoded. They are
// slices of the text that it was read from.
type Object []Value

// Get returns the value of a field, or nil if there is none.
func (o Object) Get(key string) []byte { return Value{Members: o}.Get(key).Raw }

// Read returns the object in text. It calls each for the objects in the array
// named list, reusing the Object but not the values. Escaped strings are
// decoded over themselves, so text is no longer JSON afterwards.
func Read(text []byte, list string, each func(Object) error) (Object, error) {
	var name []byte
	isList := func(v Value) bool {
		name = AppendUnescaped(name[:0], v.Key)
		return each != nil && string(name) == list
	}
	top, err := walk(text, maxFields, func(v *Value, around []Value) (bool, error) {
		depth := len(around)
		switch {
		case v.IsObject() && depth == 2 && isList(around[1]) && text[around[1].Span.Start] == '[':
			return false, each(v.Members)
		case v.IsObject() || v.startsWith('[') || string(v.Raw) == "null":
			return false, nil
		case depth == 1 || depth == 3 && isList(around[1]):
			v.Key = unescape(v.Key)
			if v.IsString() {
				v.Raw = unescape(v.Text())
			}
			return true, nil
		}
		return false, nil
	})
	return top.Members, err
}

// unescape decodes text over itself, and wipes the rest.
func unescape(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	decoded := AppendUnescaped(text[:0], text)
	clear(text[len(decoded):])
	return decoded
}
