package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"sync"
)

// Squeezing drops the bytes that wrapping and quoting add to a value: white
// space, control characters, quotes and backslashes; the letter of \n, \r and
// \t; the " +" with which Node joins the lines of a string; and colour codes.

// A squeezeRule says when a byte is dropped, and which rules the next byte is
// under: those that this one starts, and those of its own that it carries on.
type squeezeRule struct{ droppedIf, next, carries uint8 }

func (r squeezeRule) after(under uint8) uint8 { return r.next | under&r.carries }

const escapeByte = 0x1b // starts a colour code

const (
	always uint8 = 1 << iota
	afterBackslash
	afterSpace
	inColourCode

	afterAnything = always | afterBackslash | afterSpace
)

var squeezeRules = func() (rules [256]squeezeRule) {
	for c := range rules {
		rules[c].next = always
		if c <= ' ' {
			rules[c].droppedIf = always
		}
	}
	rules['"'].droppedIf, rules['\''].droppedIf = always, always
	rules['\\'] = squeezeRule{droppedIf: always, next: always | afterBackslash}
	rules['n'].droppedIf, rules['r'].droppedIf, rules['t'].droppedIf = afterBackslash, afterBackslash, afterBackslash
	rules[' '].next |= afterSpace
	rules['+'].droppedIf = afterSpace
	rules[escapeByte].next |= inColourCode
	for _, c := range "[0123456789;" {
		rules[c].droppedIf, rules[c].carries = inColourCode, inColourCode
	}
	rules['m'].droppedIf, rules['K'].droppedIf = inColourCode, inColourCode // grep follows each colour with an erase, ESC [ K
	return rules
}()

// appendSqueezed appends what is left of text, whose first byte is under the given rules.
func appendSqueezed(dst, text []byte, under uint8) []byte {
	for _, c := range text {
		if squeezeRules[c].droppedIf&under == 0 {
			dst = append(dst, c)
		}
		under = squeezeRules[c].after(under)
	}
	return dst
}

// A squeezer squeezes a stream, and remembers where the recent bytes came from.
// Positions count the bytes that it keeps, and offsets count all bytes.
type squeezer struct {
	under          uint8
	position, size int64
	blocks         []block // those that kept anything
}

// A block is up to blockSize bytes of the stream.
type block struct {
	position, offset int64
	kept             uint64 // a bit for each byte, from the lowest
}

const blockSize = 64

// squeeze takes the next part of the stream, and appends what is left of it to dst.
func (s *squeezer) squeeze(dst, text []byte) []byte {
	dst = slices.Grow(dst, len(text)+len(blockRoom{}))
	all := packings()
	quick := 0 // how much of text is known to have no byte that depends on the one before
	for len(text) > 0 {
		size := min(len(text), blockSize)
		if quick < size && squeezeRules[text[0]].droppedIf&s.under&^always == 0 {
			quick = untilContextMatters(text)
		}
		room := (*blockRoom)(dst[len(dst):cap(dst)])
		var kept uint64
		if quick >= blockSize {
			kept = squeezeByWords(room, (*[blockSize]byte)(text), all)
			s.under = squeezeRules[text[size-1]].next
		} else {
			kept, s.under = squeezeByBytes(room, text[:size], s.under)
		}
		if kept != 0 {
			s.blocks = append(s.blocks, block{s.position, s.size, kept})
		}
		count := bits.OnesCount64(kept)
		s.position += int64(count)
		s.size += int64(size)
		dst, text, quick = dst[:len(dst)+count], text[size:], quick-size
	}
	return dst
}

// untilContextMatters returns how far text goes without a backslash, a colour code or a " +".
func untilContextMatters(text []byte) int {
	text = text[:min(len(text), 16*blockSize)]
	for _, c := range [...]byte{'\\', escapeByte} {
		if i := bytes.IndexByte(text, c); i >= 0 {
			text = text[:i]
		}
	}
	for from := 0; ; from++ {
		i := bytes.IndexByte(text[from:], '+')
		if i < 0 {
			return len(text)
		}
		from += i
		if from > 0 && text[from-1] == ' ' {
			return from
		}
	}
}

// A blockRoom can be written at any index that is a byte, which spares a check of bounds.
type blockRoom [256 + 8]byte

// squeezeByBytes is appendSqueezed that also returns which bytes it kept, and
// which rules the next byte is under.
func squeezeByBytes(dst *blockRoom, text []byte, under uint8) (kept uint64, next uint8) {
	var n uint64
	for _, c := range text {
		dst[byte(n)] = c
		keep := (uint64(squeezeRules[c].droppedIf&under) - 1) >> 63 // a branch would be mispredicted at every space
		n += keep
		kept = kept*2 + keep
		under = squeezeRules[c].after(under)
	}
	return bits.Reverse64(kept) >> (64 - len(text)), under
}

// squeezeByWords does the same eight bytes at a time, for a block in which no
// byte depends on the one before. Most of the time of a search is spent here.
func squeezeByWords(dst *blockRoom, text *[blockSize]byte, all *[256]packing) (kept uint64) {
	const each = 0x0101010101010101
	_, _, _ = dst[0], text[0], all[0] // spares the loop its checks for nil
	var which [8]byte
	for i := range which {
		word := binary.LittleEndian.Uint64(text[8*i:])
		// The top bit of each byte comes to say whether it is above a space and is no quote.
		low := word & (0x7f * each)
		tops := word | (low+(0x7f-' ')*each)&((low^'"'*each)+0x7f*each)&((low^'\''*each)+0x7f*each)
		which[i] = byte(tops & (0x80 * each) * 0x0002040810204081 >> 56) // gathers the eight bits
	}
	var n byte
	for i := range which {
		word, p := binary.LittleEndian.Uint64(text[8*i:]), &all[which[i]]
		word = word&p.stay[0] | word>>8&p.come[0]
		word = word&p.stay[1] | word>>16&p.come[1]
		word = word&p.stay[2] | word>>32&p.come[2]
		binary.LittleEndian.PutUint64(dst[n:], word)
		n += p.count
	}
	return binary.LittleEndian.Uint64(which[:])
}

// A packing moves some bytes of a word together, in steps of one, two and four places.
type packing struct {
	stay, come [3]uint64 // where the bytes are after each step
	count      byte
}

// packings has one for each choice of bytes.
var packings = sync.OnceValue(func() *[256]packing {
	all := new([256]packing)
	for which := range all {
		p := &all[which]
		for i := range 8 {
			if which>>i&1 == 0 {
				continue
			}
			at, distance := i, i-int(p.count)
			for step := range 3 {
				if distance>>step&1 == 0 {
					p.stay[step] |= 0xff << (8 * at)
				} else {
					at -= 1 << step
					p.come[step] |= 0xff << (8 * at)
				}
			}
			p.count++
		}
	}
	return all
})

// offset returns where the byte at a position came from. For the position that
// comes next, it returns the size of the stream.
func (s *squeezer) offset(position int64) int64 {
	if position >= s.position {
		return s.size
	}
	b := s.blocks[s.blockAt(position)]
	for range position - b.position {
		b.kept &= b.kept - 1
	}
	return b.offset + int64(bits.TrailingZeros64(b.kept))
}

// gapBefore reports whether anything was dropped just before a position.
func (s *squeezer) gapBefore(position int64) bool {
	return s.offset(position)-s.offset(position-1) > 1
}

func (s *squeezer) blockAt(position int64) int {
	return sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].position > position }) - 1
}

// forget drops what is known of the bytes before a position.
func (s *squeezer) forget(position int64) {
	// Moving the rest must cost less than the blocks that go, or a long match would take quadratic time.
	if old := s.blockAt(position); old > len(s.blocks)/2 {
		s.blocks = append(s.blocks[:0], s.blocks[old:]...)
	}
}
