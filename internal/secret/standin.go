package secret

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
)

// A stand-in is an issuer's prefix, standInMark and standInDigits hex digits. The
// last two make 36 letters and digits, which passes most checks of a key's shape.
const (
	standInMark   = "envofsStandIn"
	standInDigits = 23
)

// standInFor takes nothing from value but a well-known prefix, which some clients
// check. So a stand-in outlasts a rotation, and gives no way to test a guess.
func standInFor(ref pack.Ref, name string, value []byte) string {
	prefix := issuerPrefix(value)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", ref.String(), name, prefix))
	return prefix + standInMark + fmt.Sprintf("%x", digest)[:standInDigits]
}

// issuerPrefix returns the longest start of value that all of an issuer's keys share.
func issuerPrefix(value []byte) (longest string) {
	for _, prefixes := range [][]string{shape.Prefixes(), longPrefixes, {"sk-ant-", "sk-proj-"}} {
		for _, prefix := range prefixes {
			if len(prefix) > len(longest) && inplace.HasPrefix(value, prefix) {
				longest = prefix
			}
		}
	}
	return longest
}

// HoldsStandIn reports whether text has a stand-in anywhere.
func HoldsStandIn(text string) bool { return strings.Contains(text, standInMark) }

// HoldsStandIn reports whether the item is a bound variable, or holds the value of one.
func (item Item) HoldsStandIn() bool { return bytes.Contains(item.Value, []byte(standInMark)) }

// standInsIn returns where value has stand-ins, without their prefixes.
func standInsIn(value []byte) (found []mask.Range) {
	for at := 0; ; {
		i := bytes.Index(value[at:], []byte(standInMark))
		if i < 0 {
			return found
		}
		start := at + i
		at = start + len(standInMark)
		if inplace.LeadingRun(value[at:], inplace.IsHexDigit) >= standInDigits {
			found = append(found, mask.Range{Start: start, End: at + standInDigits})
		}
	}
}

// isStandIn reports whether value is a stand-in and nothing else.
func isStandIn(value []byte) bool {
	found := standInsIn(value)
	return len(found) == 1 && found[0] == mask.Range{Start: len(issuerPrefix(value)), End: len(value)}
}

// aroundStandIns returns divide for a value that may have been built from a bound
// one. The stand-ins in it are no secret, and are left alone where they stand by themselves.
func aroundStandIns(divide mask.Divider) mask.Divider {
	return func(value []byte, inner func([]byte, mask.Divider)) mask.Layout {
		standIns := standInsIn(value)
		if len(standIns) == 0 {
			return divide(value, inner)
		}
		layout := divide(value, func(text []byte, divide mask.Divider) {
			if !isStandIn(text) {
				inner(text, aroundStandIns(divide))
			}
		})
		for _, standIn := range standIns {
			layout.Random = without(layout.Random, withPrefix(value, standIn))
		}
		return layout
	}
}

// withPrefix widens the range of a stand-in over the issuer's prefix before it.
func withPrefix(value []byte, standIn mask.Range) mask.Range {
	const longestPrefix = 24
	for start := max(0, standIn.Start-longestPrefix); start < standIn.Start; start++ {
		if isStandIn(value[start:standIn.End]) {
			return mask.Range{Start: start, End: standIn.End}
		}
	}
	return standIn
}

// without cuts gap out of ranges, and drops what is left too short to hold a part.
func without(ranges []mask.Range, gap mask.Range) (rest []mask.Range) {
	for _, r := range ranges {
		for _, piece := range []mask.Range{{Start: r.Start, End: min(r.End, gap.Start)}, {Start: max(r.Start, gap.End), End: r.End}} {
			if piece.End-piece.Start >= shortestRange {
				rest = append(rest, piece)
			}
		}
	}
	return rest
}
