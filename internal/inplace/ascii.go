package inplace

func IsDigit(c byte) bool        { return '0' <= c && c <= '9' }
func IsLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func IsUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func IsLetter(c byte) bool       { return IsLower(c) || IsUpper(c) }
func IsAlphanumeric(c byte) bool { return alphanumerics[c/64]>>(c%64)&1 != 0 }
func IsHexDigit(c byte) bool     { return IsDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

// alphanumerics has a bit for each letter and digit. On a random key, comparing ranges mispredicts at every other byte.
var alphanumerics = [4]uint64{(1<<10 - 1) << '0', (1<<26-1)<<('A'-64) | (1<<26-1)<<('a'-64)}

// IsTokenByte accepts the alphabet of base64 for URLs.
func IsTokenByte(c byte) bool { return IsAlphanumeric(c) || c == '-' || c == '_' }

// LeadingRun counts the bytes of a class at the start of text.
func LeadingRun(text []byte, in func(byte) bool) int {
	n := 0
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

// LongestRun returns the most bytes of a class that stand together in text.
func LongestRun(text []byte, in func(byte) bool) int {
	longest := 0
	for i := 0; i < len(text); i++ {
		n := LeadingRun(text[i:], in)
		longest = max(longest, n)
		i += n
	}
	return longest
}

// ConsistsOf reports whether text has bytes of a class, and no others.
func ConsistsOf(text []byte, in func(byte) bool) bool {
	return len(text) > 0 && LeadingRun(text, in) == len(text)
}

// HasPrefix reports whether text starts with prefix.
func HasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// IsBase64 accepts both alphabets of base64, and its padding.
func IsBase64(c byte) bool { return IsTokenByte(c) || c == '+' || c == '/' || c == '=' }
