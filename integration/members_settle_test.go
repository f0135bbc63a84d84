package integration

import (
	"fmt"
	"testing"
)

// disputedTeam has Ann's removal of Bob as her v5, which ci has seen. The registry has
// Carol's v6, made from what Bob did afterwards.
func disputedTeam(t *testing.T) team {
	tm := newTeam(t)
	tm.ann.removes("bob").ok()
	tm.bobMeddles()
	tm.ann.pushes().ok()
	tm.ci.gets(teamRef, "PORT").ok()
	tm.bob.pushes("--force").ok()
	tm.carol.packs("OWN=1").ok()
	tm.carol.pushes().ok()
	return tm
}

func TestDroppedChangesDoNotComeBackFromTheHistory(t *testing.T) {
	t.Parallel()
	tm := disputedTeam(t)
	const disputed = teamRef + "@6"
	tm.ann.pushes("--disputed-changes", "drop").ok()
	tm.carol.gets(teamRef, "PORT").ok()

	for _, u := range []*user{tm.ann, tm.carol} {
		u.gets(disputed, "LD_PRELOAD").exits(1).says("changes that bob made", "`envofs rollback acme/dev@6`")
		u.envofs("pack", teamRef, "--from", disputed).exits(1).says("changes that bob made")
		u.envofs("rollback", disputed, "--old-secrets").exits(1).says(meddled...)
		u.envofs("diff", disputed, teamRef).ok().says("LD_PRELOAD")
	}
	tm.carol.pushes("--force").exits(1).says(meddled...)
	tm.ann.envofs("rollback", disputed, "--old-secrets", "--disputed-changes", "drop").ok()
	tm.ann.pushes().ok()
	tm.wantOnly(teamRef, "OWN")
}

func TestRollbackKeepsNoSecretsOfADisputedVersion(t *testing.T) {
	t.Parallel()
	tm := disputedTeam(t)
	tm.ann.envofs("rollback", teamRef+"@5", "--keep-secrets", "--disputed-changes", "drop").exits(1).says("settle that first")
	tm.ann.envofs("rollback", teamRef+"@5", "--old-secrets").ok()
	tm.ann.pushes().ok()
	tm.wantOnly(teamRef)
	tm.ann.gets(teamRef+"@6", "LD_PRELOAD").exits(1).says("changes that bob made")
}

func TestWhatFollowsFromARemovedWritersChangeIsStillTheirs(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string]struct{ bob, carol func(*user) }{
		"secrets that a rollback keeps": {
			func(u *user) { u.packs("STRIPE_KEY=CANARY-of-bob", "--bind", "DB_PASSWORD=bob.example.com").ok() },
			func(u *user) { u.envofs("rollback", teamRef+"@5", "--keep-secrets").ok() },
		},
		"a login that is captured again": {
			func(u *user) { u.with("OPENAI_API_KEY=CANARY-of-bob").packs("PORT=8080", "--auth", "openai").ok() },
			func(u *user) { u.with("OPENAI_API_KEY=CANARY-of-carol").packs("PORT=8080").ok() },
		},
		"a binding that passes to a copy": {
			func(u *user) { u.packs("DECOY=CANARY-db-1", "--bind", "DECOY=bob.example.com").ok() },
			func(u *user) { u.packs("PORT=8080", "--unset", "DECOY").ok() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			tm.carol.packs("OWN=1").ok()
			tm.carol.pushes().ok()
			tm.ann.removes("bob").ok()
			steps.bob(tm.bob)
			tm.bob.pushes().ok()
			steps.carol(tm.carol)
			tm.carol.pushes().ok()
			tm.ann.pushes("--disputed-changes", "drop").ok()
			tm.wantOnly(teamRef, "OWN")
		})
	}
}

func TestRotationThatARemovedWriterUndidIsNamedAndCanBeBroughtBack(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.removes("bob").ok()
	tm.carol.packs("STRIPE_KEY=CANARY-stripe-2").ok()
	tm.carol.pushes().ok()
	tm.bob.packs("STRIPE_KEY=CANARY-stripe-1").ok()
	tm.bob.pushes().ok()
	tm.carol.packs("OWN=1").ok()
	tm.carol.pushes().ok()

	tm.ann.pushes().exits(1).says("STRIPE_KEY")
	tm.ann.pushes("--disputed-changes", "drop").ok().says("bob may have undone", "--from acme/dev@N --only NAME`: STRIPE_KEY")
	tm.carol.envofs("pack", teamRef, "--from", teamRef+"@5", "--only", "STRIPE_KEY").ok()
	tm.carol.pushes().ok()
	tm.ci.gets(teamRef, "STRIPE_KEY").prints("CANARY-stripe-2\n")
}

func TestDoubtOutlastsTheRemovalOfTheRemover(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	dave := tm.teammate().withOwnKey("dave")
	tm.ann.adds(dave, "dave", "writer").ok()
	tm.ann.pushes().ok()
	tm.ann.removes("bob").ok()
	tm.bobMeddles()
	tm.ann.pushes().ok()
	tm.ci.gets(teamRef, "PORT").ok()
	dave.packs("A=1").ok()
	tm.bob.pushes("--force").ok()
	tm.carol.removes("ann").ok()
	tm.carol.pushes().ok()

	tm.ci.gets(teamRef, "LD_PRELOAD").exits(1).says("by bob")
	dave.pushes("--disputed", "remove").exits(1).says(meddled...)
	dave.pushes("--disputed", "remove", "--disputed-changes", "drop").ok()
	tm.ci.gets(teamRef, "DB_PASSWORD").prints("CANARY-db-1\n")
	tm.ci.gets(teamRef, "LD_PRELOAD").exits(1).hides("by bob")
}

func TestMergeOfListsDoesNotMakeARemovedWritersRemovalItsOwn(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.removes("bob").ok()
	tm.carol.adds(tm.teammate().withOwnKey("dave"), "dave", "reader").ok()
	tm.bob.removes("ci").ok()
	tm.bob.pushes().ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().exits(1).says("has also removed others", ": ci\n")
	tm.ann.pushes("--disputed", "keep").ok()
	tm.ann.wantMembers(teamRef, "ann", "carol", "ci", "dave")
}

func TestStoredVersionFromBeforeARemovalStaysInUse(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	for i, u := range []*user{tm.bob, tm.carol, tm.bob} {
		u.packs(fmt.Sprintf("V%d=1", i)).ok()
		u.pushes().ok()
	}
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.carol.gets(teamRef, "PORT").ok()

	tm.carol.alone().gets(teamRef, "V1").prints("1\n")
	tm.carol.packs("OFFLINE=1", "--base", "store").ok()
	tm.carol.pushes().ok()
	tm.wantOnly(teamRef, "OFFLINE", "V0", "V1", "V2")
	for _, earlier := range []string{"@5", "@6"} {
		tm.carol.gets(teamRef+earlier, "V0").prints("1\n")
		tm.carol.envofs("rollback", teamRef+earlier).ok().hides("bob made")
	}
}
