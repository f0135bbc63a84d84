package author

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// The places that a Base can come from.
const (
	FromStore    = "store"
	FromRegistry = "registry"
	FromBundle   = "bundle"
	fromSource   = "source" // what `push` was given, if that is not the store
)

// A Base is a version that a new one is made from.
type Base struct {
	From        string `json:"from"`
	PackVersion int    `json:"packVersion"`

	pack *pack.Pack
	// untrusted is set if the members do not vouch for its content.
	untrusted error
	// own is set for the local store's version. It is this person's work, which they
	// may sign now even if they made it before the members changed.
	own bool
	// doubted is set if it may have changes that a writer made after their removal. What it
	// says of its ancestors may then be false too. vouched is as in a source.Offer.
	doubted, vouched bool
}

func newBase(from string, p *pack.Pack) *Base {
	return &Base{From: from, PackVersion: p.Manifest.PackVersion, pack: p}
}

func offeredBase(from string, offer *source.Offer, note noter) *Base {
	if offer.FirstSight {
		note("%s", source.FirstSightNote(offer.Pack))
	}
	b := newBase(from, offer.Pack)
	b.vouched = offer.Vouched
	if !errors.Is(offer.Untrusted, pack.ErrDisputed) { // a merge settles that
		b.untrusted = offer.Untrusted
	}
	return b
}

func (b *Base) String() string { return fmt.Sprintf("v%d in the %s", b.PackVersion, b.From) }

// supersedes reports whether a writer may put a in the place of b without a merge.
// That takes proof that a was made from b. Only where neither has a lineage do the
// numbers and the clocks decide.
func supersedes(a, b *pack.Pack) bool {
	order, proven := pack.Compare(a.Version, b.Version)
	switch {
	case order == pack.Same:
		// Of two copies, the better one has its marks authenticated.
		return !b.Edited() && len(a.Manifest.IgnoredPlainKeys) <= len(b.Manifest.IgnoredPlainKeys)
	case order != pack.Descendant:
		return false
	case proven:
		return !b.Edited()
	}
	return !a.Version.HasLineage() && !b.Version.HasLineage()
}

// mayStandFor reports whether b's word counts that it was made from other.
func (b *Base) mayStandFor(other *Base) bool { return !b.doubted || other.doubted }

// A history is the latest versions of one environment in several places.
type history struct {
	// tips are those that no other supersedes, ours first.
	tips []*Base
	// passed are the versions of the others.
	passed []pack.Version
	// untrusted are the versions that the members do not vouch for, and that no tip was made from.
	// A new version never follows one: anyone can claim a genuine version's identity and
	// ancestors, whose changes would then pass for merged.
	untrusted []*Base
	// own is this person's latest version, if one is at hand.
	own *Base
}

// newHistory takes the latest version of each place, ours first.
func newHistory(bases []*Base) (h history) {
	for _, b := range bases {
		if b.untrusted == nil {
			h.add(b)
		}
		if b.own {
			h.own = b
		}
	}
	for _, b := range bases {
		madeFromIt := func(tip *Base) bool { return tip.pack.Version.Includes(b.pack.Version) }
		if b.untrusted != nil && !slices.ContainsFunc(h.tips, madeFromIt) {
			h.untrusted = append(h.untrusted, b)
		}
	}
	return h
}

func (h *history) add(next *Base) {
	if slices.ContainsFunc(h.tips, func(tip *Base) bool { return tip.mayStandFor(next) && supersedes(tip.pack, next.pack) }) {
		h.passed = append(h.passed, next.pack.Version)
		return
	}
	h.tips = slices.DeleteFunc(h.tips, func(tip *Base) bool {
		superseded := next.mayStandFor(tip) && supersedes(next.pack, tip.pack)
		if superseded {
			h.passed = append(h.passed, tip.pack.Version)
		}
		return superseded
	})
	h.tips = append(h.tips, next)
}

// A merger joins the tips of a history.
type merger struct {
	// prefer settles clashes, and lets unrelated histories be joined.
	prefer pack.Side
	// settles reports whether a clash is about to be overwritten anyway. It may be nil.
	settles func(pack.Item) bool
	// howToChoose is the hint for a merge that stops.
	howToChoose string
	// The store is searched for a common version of packs that have no record.
	store   source.PackStore
	keyring pack.Keyring
	dispute dispute
}

// merge returns a draft with the changes of every tip, and notes the clashes that
// prefer settled. The history has a tip.
func (m merger) merge(h history, note noter) (d *pack.Draft, err error) {
	var settled []pack.Item
	ours := h.tips[0]
	d, err = m.draft(ours, h.tips[min(1, len(h.tips)-1)], h)
	if err != nil {
		return nil, err
	}
	for _, theirs := range h.tips[1:] {
		other, err := m.draft(theirs, ours, h)
		if err != nil {
			return nil, err
		}
		outcome := d.Merge(other, m.prefer)
		if m.settles != nil {
			outcome.Clashes = slices.DeleteFunc(outcome.Clashes, m.settles)
		}
		if m.prefer == "" && (outcome.Unrelated || len(outcome.Clashes) > 0) {
			return nil, message.WithHint(errCannotMerge(ours, theirs, outcome), "%s", m.howToChoose)
		}
		settled = append(settled, outcome.Clashes...)
	}
	for _, v := range h.passed {
		d.Follow(v)
	}
	m.dispute.close(d)
	if len(settled) > 0 {
		note("--prefer %s settled %s", m.prefer, message.Some(settled))
	}
	return d, checkWhole(h.tips...)
}

// draft returns what a tip brings to a merge with another.
func (m merger) draft(tip, other *Base, h history) (*pack.Draft, error) {
	d := tip.pack.Next()
	if !tip.pack.Recorded() && tip != other {
		if common := m.commonVersion(tip.pack, other.pack); common != nil {
			d = tip.pack.NextSince(common)
		}
	}
	if h.own != nil && h.own != tip && h.own.pack.Members != nil {
		d.Confirm(h.own.pack.Next())
	}
	return d, m.dispute.vet(tip, d, false)
}

// override returns a draft with the content of one version that follows the whole history.
func (m merger) override(h history, chosen *Base) (*pack.Draft, error) {
	content, vetting := chosen.pack.Next(), m.dispute
	if err := vetting.vet(chosen, content, true); err != nil {
		return nil, err
	}
	m.prefer, m.dispute = pack.Ours, dispute{}
	d, _ := m.merge(h, func(string, ...any) {}) // with a preference there is a draft, and no tip's content stays
	d.Restore(content)
	vetting.close(d)
	return d, checkWhole(chosen)
}

func errCannotMerge(ours, theirs *Base, outcome pack.Merge) error {
	if !outcome.Unrelated {
		return fmt.Errorf("%v and %v both changed %s", ours, theirs, message.Some(outcome.Clashes))
	}
	text := fmt.Sprintf("no common version can be shown for %v and %v", ours, theirs)
	if differences := pack.Diff(ours.pack, theirs.pack); len(differences) > 0 {
		text += ", which differ in " + message.Some(itemsOf(differences))
	}
	return errors.New(text)
}

func itemsOf(differences []pack.Difference) (items []pack.Item) {
	for _, difference := range differences {
		items = append(items, difference.Item())
	}
	return items
}

// commonVersion returns the newest stored version that both packs were made from, or nil.
func (m merger) commonVersion(a, b *pack.Pack) *pack.Pack {
	ref := a.Manifest.Ref()
	versions, _ := m.store.Versions(ref) // without it, the merge says that it cannot be done
	for _, number := range slices.Backward(versions.Numbers) {
		v, err := pack.PeekVersion(m.store.VersionDir(ref, number))
		if err == nil && a.Version.Includes(v) && b.Version.Includes(v) {
			common, _ := pack.OpenDir(m.store.VersionDir(ref, number), m.keyring)
			return common
		}
	}
	return nil
}

// checkWhole refuses to make a version from a pack whose env file has text that
// the new one would lose.
func checkWhole(bases ...*Base) error {
	for _, b := range bases {
		if lines := b.pack.Env.BadLines; len(lines) > 0 {
			return message.WithHint(
				fmt.Errorf("the env file of %v in the %s has no assignment on %s, and the next version would lose that text", b.pack.Manifest, b.From, lineList(lines)),
				"mend the file where that version was made, or start afresh with `--base store --store NEW_DIR`")
		}
	}
	return nil
}

// lostVersion returns a version that this machine has seen at a source, and that
// the source has lost since, as when it was restored from a backup.
func lostVersion(offer *source.Offer, ref pack.Ref) (v pack.Version, lost bool) {
	v, seen := offer.Seen.Version(ref)
	return v, seen && (offer.Pack == nil || offer.Behind != nil)
}

func errLost(place string, lost pack.Version) error {
	return fmt.Errorf("the %s no longer has the v%d that this machine saw there, and its changes would be lost", place, lost.Number)
}

// authorName says who makes a version. Nothing vouches for it, so a signer's name takes its place.
func authorName() string {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("ENVOFS_AUTHOR"), strings.Trim(name+"@"+host, "@"))
}

// orElse adds another way out to err's hint.
func orElse(err error, format string, args ...any) error {
	return message.WithHint(err, "%s", strings.TrimPrefix(message.HintOf(err)+"; "+fmt.Sprintf(format, args...), "; "))
}
