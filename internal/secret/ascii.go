package secret

// These work on bytes where they lie. A regular expression or a string would
// put a copy of a value on the heap.

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isHexDigit(c byte) bool     { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

// isTokenByte accepts the alphabet of base64 for URLs.
func isTokenByte(c byte) bool { return isAlphanumeric(c) || c == '-' || c == '_' }

// leadingRun counts the bytes of a class at the start of text.
func leadingRun(text []byte, in func(byte) bool) int {
	n := 0
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

// longestRun returns the most bytes of a class that stand together in text.
func longestRun(text []byte, in func(byte) bool) int {
	longest := 0
	for i := 0; i < len(text); i++ {
		n := leadingRun(text[i:], in)
		longest = max(longest, n)
		i += n
	}
	return longest
}

// consistsOf reports whether text has bytes of a class, and no others.
func consistsOf(text []byte, in func(byte) bool) bool {
	return len(text) > 0 && leadingRun(text, in) == len(text)
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
