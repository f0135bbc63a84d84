package oauth

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// No credential comes near these.
const (
	maxDepth  = 32
	maxValues = 1 << 14
)

// A value is a JSON value and its place in a text. Its bytes are slices of that
// text, so no token is copied to the heap. The zero value stands for an absent one.
type value struct {
	key, raw []byte
	place    span
	members  []value // of an object or an array
}

type span struct{ start, end int }

// parseJSON returns the object in text, or the zero value if there is none.
func parseJSON(text []byte) value {
	open := make([]value, 1) // the containers being read, below a holder for the result
	var key []byte
	tokens := json.NewTokenizer(text)
	for count := 0; tokens.Next(); count++ {
		if len(open) > maxDepth || count > 4*maxValues {
			return value{}
		}
		end := len(text) - tokens.Remaining()
		v := value{key: key, place: span{end - len(tokens.Value), end}}
		switch delim := tokens.Delim; {
		case delim == '{' || delim == '[':
			open = append(open, v)
			continue
		case (delim == '}' || delim == ']') && len(open) > 1:
			v, open = open[len(open)-1], open[:len(open)-1]
			v.place.end = end
		case delim != 0:
			continue
		case tokens.IsKey:
			key = bytes.Trim(tokens.Value, `"`)
			continue
		}
		v.raw, key = text[v.place.start:end], v.key
		parent := &open[len(open)-1]
		parent.members = append(parent.members, v)
	}
	if tokens.Err != nil || len(open[0].members) != 1 || !open[0].members[0].is('{') || !json.Valid(text) {
		return value{}
	}
	return open[0].members[0]
}

func (v value) is(first byte) bool { return len(v.raw) > 0 && v.raw[0] == first }

// get returns a member of an object: the last of that name, as in JavaScript.
func (v value) get(key string) (member value) {
	for _, m := range v.members {
		if string(m.key) == key {
			member = m
		}
	}
	return member
}

// text returns what stands between the quotes of a string.
func (v value) text() []byte {
	if !v.is('"') {
		return nil
	}
	return v.raw[1 : len(v.raw)-1]
}

// seal returns the content of a string, and nothing for other values.
func (v value) seal() crypto.Sealed {
	scratch := crypto.NewSecret(len(v.text()))
	defer scratch.Close()
	return crypto.Seal(inplace.AppendUnescaped(scratch.Bytes()[:0], v.text()))
}

// number returns a number that can stand for a time or a duration.
func (v value) number() (n float64, ok bool) {
	if len(v.raw) == 0 || v.raw[0] < '0' || v.raw[0] > '9' {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(v.raw), 64)
	return n, err == nil && n < 1e15
}

// time reads a count of units since 1970. It returns zero for other values.
func (v value) time(unit time.Duration) time.Time {
	n, ok := v.number()
	if !ok {
		return time.Time{}
	}
	return time.UnixMilli(int64(n * float64(unit/time.Millisecond)))
}

// eachString visits the strings at any depth of v.
func (v value) eachString(visit func(value)) {
	if v.is('"') {
		visit(v)
	}
	for _, m := range v.members {
		m.eachString(visit)
	}
}

// claims reads the expiry and the subject of a string that holds a JWT. The
// signature is not checked: that is for whoever accepts the token.
func (v value) claims() (expires time.Time, subject string) {
	parts := bytes.Split(v.text(), []byte("."))
	if len(parts) != 3 {
		return time.Time{}, ""
	}
	payload := crypto.NewSecret(len(parts[1]))
	defer payload.Close()
	n, err := base64.RawURLEncoding.Decode(payload.Bytes(), bytes.TrimRight(parts[1], "="))
	if err != nil {
		return time.Time{}, ""
	}
	claims := parseJSON(payload.Bytes()[:n])
	return claims.get("exp").time(time.Second), string(claims.get("sub").text())
}
