package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// ErrUntrusted means that a pack opens, but that the members which this machine
// knows for its environment do not vouch for it.
var ErrUntrusted = errors.New("the members do not vouch for it")

type untrustedError struct{ error }

func (e untrustedError) Unwrap() []error { return []error{e.error, ErrUntrusted} }

func untrusted(err error, hint string, args ...any) error {
	return message.WithHint(untrustedError{err}, hint, args...)
}

// A keyring is a person's key, with what is known of members during one reading.
type keyring struct {
	key *crypto.Key
	// remembered are lists that a Loader has accepted, in case no pin could be written.
	remembered members.Known
	pins       map[string]members.Known // by environment
}

func (k *keyring) Keys() []*crypto.Key { return k.key.Keys() }

func (k *keyring) Checked(environment string) []*members.List {
	known, _ := k.known(environment) // the judge reports a damaged pin
	return known
}

func (k *keyring) known(environment string) (members.Known, error) {
	known, read := k.pins[environment]
	if !read {
		var err error
		known, err = Pinned(environment)
		if err != nil {
			return nil, err
		}
		k.pins = map[string]members.Known{environment: known}
	}
	for _, list := range k.remembered {
		if list.Environment == environment {
			known = known.With(list)
		}
	}
	return known, nil
}

// A judge decides whether a pack that has opened is its environment's own. Anyone
// who knows a person's identity can make a well-signed pack that opens for them.
type judge struct {
	spec    Spec
	keyring *keyring
	seen    *Seen
	// wasShared is set if the caller has had a version with a shared key from the source.
	wasShared bool
	// history lets through the local store's newest version, if this person made it
	// before the members last changed.
	history bool
	// looking is set for a command that only describes the pack.
	looking bool
	// writing is set for one that vets the pack before it takes from it.
	writing bool
}

// environment returns the name under which p's members are pinned.
func (j judge) environment(p *pack.Pack) pack.Ref {
	if !j.spec.Ref.IsZero() {
		return j.spec.Ref
	}
	return p.Manifest.Ref()
}

// binding returns the lists that p has to answer to.
func (j judge) binding(p *pack.Pack) (members.Known, error) {
	known, err := j.keyring.known(j.environment(p).String())
	if p.Members == nil {
		return known.Binding(j.spec.Trust), err
	}
	return known.Binding(j.spec.Trust, p.Members), err
}

// admit pins the members of an offer, or fails with ErrUntrusted.
func (j judge) admit(offer *Offer) error {
	p := offer.Pack
	binding, err := j.check(p)
	if err == nil {
		err = j.checkUndisputed(offer, binding)
	}
	mayBeOwn := j.spec.InLocalStore() && (j.history || j.spec.Fixed())
	switch {
	case errors.Is(err, ErrUntrusted) && mayBeOwn && j.isOwnHistory(p):
		if j.looking || j.writing {
			return nil
		}
		return j.checkEarlierVersion(p)
	case err != nil:
		return err
	case p.Members == nil:
		j.spec.markShared(p.Key())
		return nil
	}
	offer.lists = binding.With(p.Members)
	firstSight := len(binding) == 0 && j.spec.Trust == "" && !p.Members.Succeeds(j.keyring.Keys())
	// A file chooses its own name, so a look at one must not claim that name for good.
	if firstSight && j.looking && j.spec.pinnedPath() != "" {
		return nil
	}
	offer.FirstSight = firstSight
	j.spec.pin(p.Members, j.keyring.pins[p.Members.Environment])
	return nil
}

// check returns the lists that p has answered to.
func (j judge) check(p *pack.Pack) (members.Known, error) {
	ref := j.environment(p)
	binding, err := j.binding(p)
	if err != nil {
		return nil, err
	}
	held, pins, err := j.spec.heldEnvironment()
	if err != nil {
		return nil, err
	}
	if p.Members != nil && p.Manifest.Ref() != ref {
		return nil, untrustedError{expectRef(p, ref)}
	}
	if err := j.checkTrust(p, binding); err != nil {
		return nil, err
	}
	if held != "" && held != ref.String() && j.spec.Trust == "" {
		return nil, untrusted(fmt.Errorf("it holds %q, where it held %s, which has members", ref, held),
			"ask a writer of %s whether that is meant; if so, run `rm %s`", held, forShell(pins))
	}
	for _, list := range binding {
		if err := p.CheckAgainst(list); err != nil {
			return nil, untrusted(err, "%s", j.howToMend(p, list))
		}
	}
	if p.Members != nil && j.spec.Trust == "" && held == "" && j.hadSharedKey(ref, binding) && !p.Members.Succeeds(j.keyring.Keys()) {
		return nil, untrusted(fmt.Errorf("it has members, but nothing shows that they are those of the %v that this machine has read with a shared key", ref),
			"if your team has made them, ask for the trust line that `envofs members list` shows, and give it with --trust")
	}
	return binding, nil
}

func forShell(paths []string) string {
	var words []string
	for _, path := range paths {
		words = append(words, message.ForShell(path))
	}
	return strings.Join(words, " ")
}

func (j judge) howToMend(p *pack.Pack, known *members.List) string {
	const withTrust = "get the trust line from someone you know, and give it with --trust"
	ref, publish := j.environment(p), j.spec.describe().publish
	hint := fmt.Sprintf("ask %s for a version that they have signed", known.AWriter())
	if publish != nil {
		hint = fmt.Sprintf("ask %s to run `%s`", known.AWriter(), publish(ref))
		if own, err := j.newestStored(ref); err == nil && own.Meets(known.ID().String()) && own.Version.Includes(p.Version) {
			hint = fmt.Sprintf("v%d in your local store has the present members, and `%s` publishes it", own.Version.Number, publish(ref))
		}
	}
	switch {
	case p.Members == nil:
		return hint + fmt.Sprintf("; if it is another environment of that name, `%s` forgets the members", ForgetMembers(ref.String()))
	case !known.Related(p.Members):
		return hint + "; if it was started again, or is another environment of that name, " + withTrust
	case p.Members.Disowns(known):
		return "two writers have removed each other, and this machine heard the other side first; " + withTrust
	}
	return hint
}

func (j judge) checkTrust(p *pack.Pack, binding members.Known) error {
	const hint = "ask a writer of %v to publish its latest version, and to compare the trust line with that of `envofs members list`"
	trust := j.spec.Trust
	if trust == "" {
		return nil
	}
	if _, err := members.ParseID(trust); err != nil {
		return message.WithHint(errors.New("the trust line is malformed"), "`envofs members list` shows it to a member")
	}
	switch {
	case p.Members == nil:
		return untrusted(errors.New("it is not signed, and the trust line names members"), hint, j.environment(p))
	case !p.Meets(trust) && !slices.ContainsFunc(binding, func(l *members.List) bool { return l.Meets(trust) }):
		return untrusted(errors.New("its members were not made from those that the trust line names"), hint, j.environment(p))
	}
	return nil
}

// hadSharedKey reports whether this person knows the environment from before it had
// members. Those who could not forge a version then must not get to by signing one.
func (j judge) hadSharedKey(ref pack.Ref, binding members.Known) bool {
	if j.wasShared || j.seen.hadSharedKey(ref) || slices.ContainsFunc(j.keyring.Keys(), j.spec.hasSharedMark) {
		return true
	}
	if len(binding) > 0 {
		return false
	}
	stored, err := j.newestStored(ref)
	return err == nil && stored.Members == nil
}

func (j judge) newestStored(ref pack.Ref) (*pack.Pack, error) {
	dir, err := stored{dir: LocalStore().Dir(ref), ref: ref}.locate()
	if err != nil {
		return nil, err
	}
	return pack.OpenDir(dir, j.keyring)
}

// isOwnHistory reports whether p is in the history of the local store's newest
// version, and that one is beyond doubt or was made by this person.
func (j judge) isOwnHistory(p *pack.Pack) bool {
	ref := j.spec.Ref
	newest, err := j.newestStored(ref)
	if err != nil || !newest.Version.Includes(p.Version) {
		return false
	}
	if _, err := j.check(newest); err == nil {
		return true
	}
	if newest.Members == nil {
		return !LocalStore().hasSigned(ref)
	}
	binding, _ := j.binding(newest) // check has read it
	isStranger := func(l *members.List) bool { return !l.Related(newest.Members) }
	isSigner := func(key *crypto.Key) bool { return key.Identity() == newest.Signer.Identity }
	return newest.Manifest.Ref() == ref && !slices.ContainsFunc(binding, isStranger) && slices.ContainsFunc(j.keyring.Keys(), isSigner)
}

// hasSigned reports whether any sealed version of ref has members.
func (s PackStore) hasSigned(ref pack.Ref) bool {
	versions, _ := s.Versions(ref)
	return slices.ContainsFunc(versions.Numbers, func(number int) bool {
		header, _ := pack.ReadSealedHeader(s.VersionDir(ref, number))
		return header.Members > 0
	})
}

// explainMismatch rewords the failure of a member's key on a pack that came without
// a list, since no other key would be the right answer.
func (j judge) explainMismatch(err error) error {
	if j.spec.InLocalStore() || !errors.Is(err, crypto.ErrMismatch) || errors.Is(err, members.ErrNotAMember) {
		return err
	}
	environment, _, _ := j.spec.heldEnvironment()
	if !j.spec.Ref.IsZero() {
		environment = j.spec.Ref.String()
	}
	if environment == "" {
		return err
	}
	known, _ := j.keyring.known(environment)
	if len(known) == 0 {
		return err
	}
	return message.WithHint(fmt.Errorf("%s has members, and this version is not signed or is damaged: %w", environment, err),
		"ask %s to publish it again", known[0].AWriter())
}

// ousts reports whether the offer's members have no place for the signer of an earlier
// version, who is nil if that had a shared key. A writer does not build on such a
// version, so a reader who took it must not insist that later ones do.
func (o *Offer) ousts(signer *crypto.Identity) bool {
	return len(o.lists) > 0 && (signer == nil || o.lists.Ousts(o.Pack.Members, *signer))
}

// signerOf returns nil for a pack with a shared key.
func signerOf(p *pack.Pack) *crypto.Identity {
	if p.Members == nil {
		return nil
	}
	return new(p.Signer.Identity) // a pointer into p would keep it in memory
}

// FirstSightNote is what to tell a person who has taken a list that nothing vouched for.
func FirstSightNote(p *pack.Pack) string {
	return fmt.Sprintf("this is the first that this machine sees of the members of %s, and it takes them on trust: v%d is signed by %s, and its trust line is %s",
		p.Members.Environment, p.Version.Number, p.Signer.Name, p.Trust())
}

// A Standing is what the doctor needs to know of a pack's members, beyond the pack.
type Standing struct {
	// FirstSight is set if nothing vouched for the first list that the Loader took.
	FirstSight bool
	// Unpinned is set if no pin could be written, and Outdated if the pin has a later change.
	Unpinned, Outdated bool
	// Replaced names a member whose key this person has replaced by another.
	Replaced string
}

func (l *Loader) standing() (s Standing) {
	list := l.Pack.Members
	if list == nil {
		return s
	}
	pinned, _ := Pinned(list.Environment) // Load has reported a damaged one
	s.FirstSight = l.FirstSight && l.Spec.Trust == ""
	s.Unpinned = len(pinned) == 0
	s.Outdated = !l.Spec.Fixed() && !pinned.Binding(l.Spec.Trust, list).IncludedIn(list)
	if m, found := list.Holding(l.Key.Keys()[1:]); found {
		s.Replaced = m.Name
	}
	return s
}
