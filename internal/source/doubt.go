package source

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// checkUndisputed refuses a version that another writer has made from a removed one's,
// unless it finds the offer to be Vouched.
func (j judge) checkUndisputed(offer *Offer, binding members.Known) error {
	err := offer.Pack.CheckUndisputed(binding)
	offer.Vouched = err != nil && j.isVouchedFor(offer.Pack, binding)
	if err == nil || offer.Vouched {
		return nil
	}
	ref := j.environment(offer.Pack)
	if publish := j.spec.describe().publish; publish != nil {
		return untrusted(err, "ask the writer who removed them to run `%s`, which shows what is disputed", publish(ref))
	}
	return untrusted(err, "merge it with the published version: `envofs pack %v`, with --registry or --bundle, shows what is disputed", ref)
}

// checkEarlierVersion refuses the use of a stored version that may have a removed writer's changes.
func (j judge) checkEarlierVersion(p *pack.Pack) error {
	binding, _ := j.binding(p) // check has read it
	doubts := p.Doubts(binding)
	if len(doubts) == 0 || j.isVouchedFor(p, binding) {
		return nil
	}
	return untrusted(fmt.Errorf("it may have changes that %s made after being removed", doubts.Signers()),
		"`envofs diff` shows what it holds; to have that again, use `envofs rollback %v@%d`, which asks about those", j.spec.Ref, p.Manifest.PackVersion)
}

// isVouchedFor reports whether a stored version that rests on a removed writer was made before the
// removal. A removal names only that writer's latest versions, so the proof is a later version with
// the present members, in the store or seen at a source.
func (j judge) isVouchedFor(p *pack.Pack, binding members.Known) bool {
	if !j.spec.InLocalStore() {
		return false
	}
	newest, err := j.newestStored(j.spec.Ref)
	if err == nil && binding.IncludedIn(newest.Members) && newest.Version.VouchesFor(p.Version) {
		return true
	}
	name := j.spec.Ref.String()
	return len(binding) == 1 && slices.ContainsFunc(allSeen(), func(r seenRecord) bool {
		return r.Lists[name] == binding[0].ID().String() && r.Versions[name].VouchesFor(p.Version)
	})
}
