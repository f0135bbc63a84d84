package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/mask"
)

const pemBegin, pemEnd, pemDashes = "-----BEGIN ", "-----END ", "-----"

func isPEM(text []byte) bool { return bytes.Contains(text, []byte(pemBegin)) }

// pem divides a range that holds PEM blocks. Certificates, public keys and parameters have
// no random part: others hold the same, and anyone may see them.
func (d *division) pem(start, end int) {
	for {
		before, block, found := bytes.Cut(d.value[start:end], []byte(pemBegin))
		label, rest, closed := bytes.Cut(block, []byte(pemDashes))
		if !found || !closed || !readsAsWords(label) {
			d.text(start, end)
			return
		}
		d.text(start, start+len(before))
		body, footer, _ := bytes.Cut(rest, []byte(pemEnd))
		bodyStart := end - len(rest)
		d.lead(start+len(before), min(bodyStart+len("\r\n"), end))
		public := bytes.Contains(label, []byte("CERTIFICATE")) || bytes.Contains(label, []byte("PUBLIC KEY")) || bytes.Contains(label, []byte("PARAMETERS"))
		if !public && !d.base64(bodyStart, bodyStart+len(body), keyMaterial) {
			d.words(bodyStart, bodyStart+len(body))
		}
		_, after, _ := bytes.Cut(footer, []byte(pemDashes))
		start = end - len(after)
	}
}

func isJWT(text []byte) bool {
	return inplace.HasPrefix(text, "eyJ") && bytes.Count(text, []byte(".")) == 2 &&
		inplace.ConsistsOf(text, func(c byte) bool { return inplace.IsBase64(c) || c == '.' })
}

// jwt marks the signature, and the random claims. The header and the other
// claims are the same in every token of an issuer.
func (d *division) jwt(start, end int) {
	payload := start + bytes.IndexByte(d.value[start:end], '.') + 1
	signature := start + bytes.LastIndexByte(d.value[start:end], '.') + 1
	d.lead(start, payload)
	claims := func(decoded []byte) []mask.Range {
		if !isJSON(decoded) {
			return everything(decoded)
		}
		return divider(false, d.depth+1)(decoded, func([]byte, mask.Divider) {}).Random
	}
	if !d.base64(payload, signature-1, claims) {
		d.random(payload, signature-1)
	}
	d.random(signature, end)
}

// encoded divides a range if it is the base64 of JSON, of PEM or of a bare key,
// and reports whether it is. What `base64 -d` makes of the first two is sought too.
func (d *division) encoded(start, end int) bool {
	text := d.value[start:end]
	if inplace.HasPrefix(text, "M") && len(text) >= 64 {
		return d.base64(start, end, keyMaterial)
	}
	if !inplace.HasPrefix(text, "ey") && !inplace.HasPrefix(text, "ew") && !inplace.HasPrefix(text, "LS0tLS1CRUdJTi") {
		return false
	}
	return d.base64(start, end, func(decoded []byte) []mask.Range {
		if !isJSON(decoded) && !inplace.HasPrefix(decoded, pemBegin) {
			return everything(decoded)
		}
		divide := divider(false, d.depth+1)
		d.inner(decoded, divide)
		return divide(decoded, func([]byte, mask.Divider) {}).Random
	})
}

func everything(data []byte) []mask.Range { return []mask.Range{{Start: 0, End: len(data)}} }

// base64 decodes a range, and marks the characters that hold what find says is
// random in the result. It reports whether the range is base64, in lines or not.
func (d *division) base64(start, end int, find func(decoded []byte) []mask.Range) bool {
	buffer := crypto.NewSecret(2 * (end - start))
	defer buffer.Close()
	digits, places := buffer.Bytes()[:0], make([]int, 0, end-start)
	for i := start; i < end; i++ {
		switch c := d.value[i]; {
		case c == '\\' && i+1 < end && (d.value[i+1] == 'n' || d.value[i+1] == 'r'):
			i++
		case c <= ' ', c == '\\', c == '=':
		default:
			digits, places = append(digits, c), append(places, i)
		}
	}
	alphabet := base64.RawStdEncoding
	if bytes.ContainsAny(digits, "-_") {
		alphabet = base64.RawURLEncoding
	}
	decoded := buffer.Bytes()[len(digits):]
	n, err := alphabet.Decode(decoded, digits)
	if err != nil || n == 0 {
		return false
	}
	for _, r := range find(decoded[:n]) {
		first, last := 8*r.Start/6, (8*r.End-1)/6
		stop := places[last] + 1
		if r.End == n {
			stop += inplace.LeadingRun(d.value[stop:end], func(c byte) bool { return c == '=' })
		}
		d.random(places[first], stop)
	}
	return true
}

// keyMaterial returns the ranges of a private key that other keys do not share.
func keyMaterial(key []byte) []mask.Range {
	var ranges []mask.Range
	var ok bool
	if inplace.HasPrefix(key, openSSHMagic) {
		ranges, ok = openSSHMaterial(key)
	} else if isOneElement(key) {
		ranges, ok = derMaterial(nil, key, 0, 0)
	}
	if !ok || len(ranges) == 0 {
		return everything(key)
	}
	return merged(ranges)
}

// shortestNumber is the size from which a field of a key is taken for random.
const shortestNumber = 12

// derMaterial appends the ranges of the long numbers and strings in der[at:],
// and reports whether that is DER. encoding/asn1 would copy them to the heap.
func derMaterial(ranges []mask.Range, der []byte, at, depth int) ([]mask.Range, bool) {
	const (
		octetString, objectID, constructed = 0x04, 0x06, 0x20
		mostDepth                          = 8
	)
	for at < len(der) {
		tag := der[at]
		start, end, ok := derContent(der, at)
		if !ok || depth > mostDepth {
			return ranges, false
		}
		at = end
		// PKCS #8 keeps the key proper in a string, which is DER again.
		if tag&constructed != 0 || tag == octetString && depth == 1 && isOneElement(der[start:end]) {
			if within, ok := derMaterial(ranges, der[:end], start, depth+1); ok && (tag != octetString || len(within) > len(ranges)) {
				ranges = within
				continue
			}
		}
		if tag != objectID && end-start >= shortestNumber {
			ranges = appendJoined(ranges, start, end)
		}
	}
	return ranges, true
}

func isOneElement(der []byte) bool {
	_, end, ok := derContent(der, 0)
	return ok && end == len(der)
}

// derContent returns the range of the content of the element at der[at:].
func derContent(der []byte, at int) (start, end int, ok bool) {
	if at+2 > len(der) {
		return 0, 0, false
	}
	start, size := at+2, int(der[at+1])
	if size >= 0x80 {
		digits := size - 0x80
		if digits > 3 || start+digits > len(der) {
			return 0, 0, false
		}
		size = 0
		for _, digit := range der[start : start+digits] {
			size = size<<8 | int(digit)
		}
		start += digits
	}
	return start, start + size, start+size <= len(der)
}

// appendJoined appends a range of a key. If only a length stands between it and
// the one before, it takes that in, so that a part cannot slip through there.
func appendJoined(ranges []mask.Range, start, end int) []mask.Range {
	const longestJoint = 6
	if last := len(ranges) - 1; last >= 0 && start-ranges[last].End <= longestJoint {
		start = ranges[last].End
	}
	return append(ranges, mask.Range{Start: start, End: end})
}

const openSSHMagic = "openssh-key-v1\x00"

// openSSHMaterial is derMaterial for OpenSSH's format, in which each field has
// four bytes of length before it. What is text there is a name or a comment.
func openSSHMaterial(key []byte) (ranges []mask.Range, ok bool) {
	at, ok := len(openSSHMagic), true
	field := func() mask.Range {
		if at+4 > len(key) || int64(binary.BigEndian.Uint32(key[at:])) > int64(len(key)-at-4) {
			ok = false
			return mask.Range{}
		}
		start := at + 4
		at = start + int(binary.BigEndian.Uint32(key[at:]))
		return mask.Range{Start: start, End: at}
	}
	numbers := func(start, end int) {
		const mostPadding = 7
		for at = start; ok && at+mostPadding < end; {
			f := field()
			ok = ok && f.End <= end
			isText := inplace.ConsistsOf(key[f.Start:f.End], func(c byte) bool { return ' ' <= c && c <= '~' })
			if f.End-f.Start >= shortestNumber && !isText {
				ranges = appendJoined(ranges, f.Start, f.End)
			}
		}
	}
	cipher := field()
	field() // the key derivation
	field() // its options
	at += 4 // the number of keys
	public, private := field(), field()
	numbers(public.Start, public.End)
	if string(key[cipher.Start:cipher.End]) != "none" {
		return appendJoined(ranges, private.Start, private.End), ok
	}
	const checkSize = 8
	numbers(private.Start+checkSize, private.End)
	return ranges, ok
}
