package source

import (
	"errors"
	"fmt"
	"slices"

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

// A keyring is a person's key, with what is known of members during one reading.
type keyring struct {
	key *crypto.Key
	// remembered are lists that a Loader has accepted, in case no pin could be written.
	remembered []*members.List
	pins       map[string][]*members.List // by environment
}

func (k *keyring) Keys() []*crypto.Key { return k.key.Keys() }

func (k *keyring) Checked(environment string) []*members.List {
	lists, _ := k.known(environment) // judge reports a damaged pin
	return lists
}

// known returns the latest lists of an environment.
func (k *keyring) known(environment string) ([]*members.List, error) {
	lists, read := k.pins[environment]
	if !read {
		var err error
		lists, err = Pinned(environment)
		if err != nil {
			return nil, err
		}
		k.pins = map[string][]*members.List{environment: lists}
	}
	for _, list := range k.remembered {
		if list.Environment == environment {
			lists = append(slices.Clip(lists), list)
		}
	}
	return lists, nil
}

// A judge decides whether a pack that has opened is its environment's own. Anyone
// who knows a person's identity can make a well-signed pack that opens for them.
type judge struct {
	spec    Spec
	keyring *keyring
	seen    *Seen
	// wasShared is set if the caller has had a version with a shared key from the source.
	wasShared bool
}

// environment returns the name under which p's members are pinned.
func (j judge) environment(p *pack.Pack) pack.Ref {
	if !j.spec.Ref.IsZero() {
		return j.spec.Ref
	}
	return p.Manifest.Ref()
}

// admit pins the members of p, or fails with ErrUntrusted. With history set, it also
// lets through what this machine made or built on before the members last changed.
func (j judge) admit(p *pack.Pack, history bool) error {
	err := j.check(p)
	if err == nil {
		j.spec.pin(p, j.keyring.pins[j.environment(p).String()])
		return nil
	}
	if errors.Is(err, ErrUntrusted) && j.spec.InLocalStore() && (history || j.spec.Fixed()) && j.isOwnHistory(p) {
		return nil
	}
	return err
}

func (j judge) check(p *pack.Pack) error {
	ref := j.environment(p)
	known, err := j.keyring.known(ref.String())
	if err != nil {
		return err
	}
	held, err := readPin(j.spec.pathPin())
	if err != nil {
		return err
	}
	if held != "" && held != ref.String() {
		return untrusted(fmt.Errorf("it holds %q, where it held %s, which has members", ref, held),
			"ask a writer of %s whether that is meant; if so, run `rm %s`", held, message.ForShell(j.spec.pathPin()))
	}
	if p.Members != nil && p.Manifest.Ref() != ref {
		return untrustedError{expectRef(p, ref)}
	}
	for _, list := range known {
		if err := p.CheckAgainst(list); err != nil {
			return untrusted(err, "%s", j.howToMend(p, list))
		}
	}
	if j.spec.Trust != "" {
		return j.checkTrust(p, known)
	}
	if p.Members != nil && j.hadSharedKey(ref, known) && !p.Members.Succeeds(j.keyring.Keys()) {
		return untrusted(fmt.Errorf("it has members, but nothing shows that they are those of the %v that this machine has read with a shared key", ref),
			"if your team has made them, ask for the trust line that `envofs members list` shows, and give it with --trust")
	}
	return nil
}

func untrusted(err error, hint string, args ...any) error {
	return message.WithHint(untrustedError{err}, hint, args...)
}

func (j judge) howToMend(p *pack.Pack, known *members.List) string {
	hint := fmt.Sprintf("ask %s for a version that they have signed", known.AWriter())
	if publish := j.spec.describe().publish; publish != nil {
		hint = fmt.Sprintf("ask %s to run `%s`", known.AWriter(), publish(j.environment(p)))
	}
	if p.Members == nil || !known.Related(p.Members) {
		hint += fmt.Sprintf("; if they say that it was started again, or it is another environment of that name, `rm %s` forgets the members",
			message.ForShell(pinPath(known.Environment)))
	}
	return hint
}

// checkTrust takes lists that p has passed already.
func (j judge) checkTrust(p *pack.Pack, known []*members.List) error {
	const hint = "ask a writer of %v to publish its latest version, and to compare the trust line with that of `envofs members list`"
	id, err := members.ParseID(j.spec.Trust)
	switch {
	case err != nil:
		return message.WithHint(fmt.Errorf("the trust line is malformed: %w", err), "`envofs members list` shows it to a member")
	case p.Members == nil:
		return untrusted(errors.New("it is not signed, and the trust line names members"), hint, j.environment(p))
	case !p.Members.Includes(id) && !slices.ContainsFunc(known, func(l *members.List) bool { return l.Includes(id) }):
		return untrusted(errors.New("its members were not made from those that the trust line names"), hint, j.environment(p))
	}
	return nil
}

// hadSharedKey reports whether this person knows the environment from before it had
// members. Those who could not forge a version then must not get to by signing one.
func (j judge) hadSharedKey(ref pack.Ref, known []*members.List) bool {
	if j.wasShared || j.seen.hadSharedKey() {
		return true
	}
	if len(known) > 0 {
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
	if j.check(newest) == nil {
		return true
	}
	if newest.Members == nil {
		return !LocalStore().hasSigned(ref)
	}
	known, _ := j.keyring.known(ref.String()) // check has read it
	isStranger := func(l *members.List) bool { return !l.Related(newest.Members) }
	isSigner := func(key *crypto.Key) bool { return key.Identity() == newest.Signer.Identity }
	return newest.Manifest.Ref() == ref && !slices.ContainsFunc(known, isStranger) && slices.ContainsFunc(j.keyring.Keys(), isSigner)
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
	environment, _ := readPin(j.spec.pathPin())
	if !j.spec.Ref.IsZero() {
		environment = j.spec.Ref.String()
	}
	if environment == "" || !errors.Is(err, crypto.ErrMismatch) || errors.Is(err, members.ErrNotAMember) {
		return err
	}
	known, _ := j.keyring.known(environment)
	if len(known) == 0 {
		return err
	}
	return message.WithHint(fmt.Errorf("%s has members, and this version is not signed or is damaged: %w", environment, err),
		"ask %s to publish it again", known[0].AWriter())
}
