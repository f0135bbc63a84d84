package mask

// wrapWidth is the narrowest that base64 is commonly wrapped: Ruby uses 60
// columns, PEM 64 and MIME 76.
const wrapWidth = 60

// An unwrapper drops the line ends that follow wrapWidth or more characters of
// base64, be they real or written as \n in JSON. Other line ends count as
// text, so that "1234\n5678" is no match for 12345678 and an ordinary line is
// never held back for what the next one might bring.
type unwrapper struct {
	run      int  // characters of base64 just seen
	dropping bool // within a line end
	escaped  bool // after its backslash
}

// next divides the start of text into bytes to keep and bytes to drop.
func (u *unwrapper) next(text []byte) (kept, dropped int) {
	if !u.dropping {
		kept = u.afterLongRun(text)
	}
	for _, c := range text[kept:] {
		u.dropping = c == '\n' || c == '\r' || c == '\\' || u.escaped && (c == 'n' || c == 'r')
		u.run, u.escaped = 0, c == '\\'
		if !u.dropping {
			break
		}
		dropped++
	}
	return kept, dropped
}

// afterLongRun returns the end of the first run of wrapWidth or more
// characters, or len(text). It reads each possible run from its far end, and so
// steps over most of an ordinary text.
func (u *unwrapper) afterLongRun(text []byte) int {
	start, checked := -u.run, 0 // text[start:checked] is base64
	for {
		end := min(max(start+wrapWidth, checked), len(text))
		i := end
		for i > checked && isBase64(text[i-1]) {
			i--
		}
		if i > checked {
			start = i
		}
		if checked = end; checked == len(text) || checked-start >= wrapWidth {
			break
		}
	}
	for checked < len(text) && isBase64(text[checked]) {
		checked++
	}
	u.run = min(checked-start, wrapWidth)
	return checked
}

// isBase64 covers both alphabets and their padding.
func isBase64(c byte) bool {
	const low = 1<<'+' | 1<<'-' | 1<<'/' | 1<<'=' | (1<<10-1)<<'0'
	const high = (1<<26-1)<<('A'-64) | 1<<('_'-64) | (1<<26-1)<<('a'-64)
	return [4]uint64{low, high}[c/64]>>(c%64)&1 != 0
}
