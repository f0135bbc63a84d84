package login

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// sealString returns the content of a string, and nothing for other values.
func sealString(v inplace.Value) crypto.Sealed {
	scratch := crypto.NewSecret(len(v.Text()))
	defer scratch.Close()
	return crypto.Seal(inplace.AppendUnescaped(scratch.Bytes()[:0], v.Text()))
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

// number returns a number that can stand for a time or a duration.
func number(v inplace.Value) (n float64, ok bool) {
	if len(v.Raw) == 0 || !inplace.IsDigit(v.Raw[0]) {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(v.Raw), 64)
	return n, err == nil && n < 1e15
}

// unixTime reads a count of units since 1970. It returns zero for other values.
func unixTime(v inplace.Value, unit time.Duration) time.Time {
	n, ok := number(v)
	if !ok {
		return time.Time{}
	}
	return time.UnixMilli(int64(n * float64(unit/time.Millisecond)))
}

// jwtClaims reads the expiry and the subject of a string that holds a JWT. The
// signature is not checked: that is for whoever accepts the token.
func jwtClaims(v inplace.Value) (expires time.Time, subject string) {
	parts := bytes.Split(v.Text(), []byte("."))
	if len(parts) != 3 {
		return time.Time{}, ""
	}
	payload := crypto.NewSecret(len(parts[1]))
	defer payload.Close()
	n, err := base64.RawURLEncoding.Decode(payload.Bytes(), bytes.TrimRight(parts[1], "="))
	if err != nil {
		return time.Time{}, ""
	}
	claims := inplace.Parse(payload.Bytes()[:n])
	return unixTime(claims.Get("exp"), time.Second), string(claims.Get("sub").Text())
}
