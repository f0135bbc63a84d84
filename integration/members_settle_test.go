package integration

import (
	"fmt"
	"testing"
)

// bobOverwritesHisRemoval leaves his changes in the registry, after ci has seen the removal there.
func (tm team) bobOverwritesHisRemoval() {
	tm.ann.removes("bob").ok()
	tm.bobMeddles()
	tm.ann.pushes().ok()
	tm.ci.gets(teamRef, "PORT").ok()
	tm.bob.pushes("--force").ok()
}

// disputedTeam has Ann's removal of Bob as her v5, which ci has seen. The registry has
// Carol's v6, made from what Bob did afterwards.
func disputedTeam(t *testing.T) team {
	tm := newTeam(t)
	tm.bobOverwritesHisRemoval()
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
	dave := tm.fourthWriter()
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

func (tm team) fourthWriter() *user {
	dave := tm.teammate().withOwnKey("dave")
	tm.ann.adds(dave, "dave", "writer").ok()
	tm.ann.pushes().ok()
	return dave
}

func TestSecondRemovalOfAWriterEndsNoDoubt(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	dave := tm.fourthWriter()
	tm.bobOverwritesHisRemoval()
	tm.carol.removes("bob").ok()   // she has not heard of Ann's removal
	tm.bob.packs("PORT=8080").ok() // changes nothing
	tm.bob.pushes().ok()
	dave.packs("OWN=1").ok()
	dave.pushes().ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().exits(1).says(meddled...)
	tm.ci.gets(teamRef, "LD_PRELOAD").exits(1).says("by bob")
}

func TestSecondRemovalOfAWriterUndoesNoDrop(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.bobOverwritesHisRemoval()
	tm.carol.removes("bob").ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().exits(1).says(meddled...)
	tm.ann.pushes("--disputed-changes", "drop").ok()
	tm.carol.gets(teamRef, "LD_PRELOAD").exits(1)

	tm.ann.gets(teamRef+"@6", "LD_PRELOAD").exits(1).says("changes that bob made")
	tm.carol.pushes("--force").exits(1).says(meddled...)
}

func TestWhatFollowsFromARemovedWritersRemovalIsDisputedToo(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	dave := tm.fourthWriter()
	tm.bob.packs("PORT=8080").ok() // his store has the list from before eve
	dave.adds(tm.teammate().withOwnKey("eve"), "eve", "reader").ok()
	dave.pushes().ok()
	tm.carol.packs("EARLY=1").ok()
	tm.carol.pushes().ok()
	tm.ann.removes("bob").ok()
	bundle := tm.bob.path("dev.envopack")
	tm.bob.alone().removes("dave", "--bundle", bundle).ok()
	tm.carol.packs("OWN=1", "--bundle", bundle).ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().exits(1).says("dave, eve")
	tm.ann.pushes("--disputed", "keep").ok()
	tm.ci.wantMembers(teamRef, "ann", "carol", "ci", "dave", "eve")
}

func TestDroppedValueTakesItsPlainMarkAlong(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.removes("bob").ok()
	tm.bob.packs("STRIPE_KEY=disabled").ok()
	tm.bob.pushes().ok()
	tm.carol.envofs("pack", teamRef, "--plain", "STRIPE_KEY").ok()
	tm.carol.pushes().ok()
	tm.ann.pushes("--disputed-changes", "drop").ok()
	tm.ci.envofs("run", teamRef, "--mask", "--", "printenv", "STRIPE_KEY").prints("<envofs:STRIPE_KEY>\n")
}

func TestChangeOfRoleSurvivesAMergeThatRepeatsTheRemoval(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.carol.adds(tm.teammate().withOwnKey("dave"), "dave", "reader").ok()
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.ann.adds(tm.bob, "bob", "reader").ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().ok()
	tm.ci.wantMembers(teamRef, "ann", "bob", "carol", "ci", "dave")
}

func TestWorkOnAnEarlierVersionOfTheLeaverStaysInUse(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.bob.packs("FIRST=1").ok()
	tm.bob.pushes().ok()
	tm.ann.packs("ANN=1").ok()
	tm.ann.pushes().ok()
	tm.carol.packs("OWN=1").ok() // v7
	tm.bob.packs("FIRST=2").ok()
	tm.bob.pushes().ok()
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.carol.pushes().ok()
	tm.carol.envofs("rollback", teamRef+"@7").ok()
	tm.carol.gets(teamRef+"@7", "OWN").prints("1\n")
}

func TestRollbackToAVersionThatTheRemoverHadMergesUnasked(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.bob.packs("PORT=1").ok()
	tm.bob.pushes().ok()
	tm.ann.packs("ANN=1").ok()
	tm.ann.pushes().ok()
	tm.carol.packs("OWN=1").ok() // v7
	tm.carol.pushes().ok()
	tm.bob.packs("PORT=2").ok()
	tm.bob.pushes().ok()
	tm.ann.removes("bob").ok()
	tm.carol.envofs("rollback", teamRef+"@7").ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().ok()
}

func TestCopyOfARemovedWritersVersionIsStillTheirs(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.removes("bob").ok()
	bundle := tm.bob.path("dev.envopack")
	tm.bobMeddles("--bundle", bundle)
	tm.carol.envofs("pack", teamRef, "--from", bundle).ok()
	tm.carol.pushes().ok()
	tm.ann.pushes().exits(1).says("LD_PRELOAD", "skill deploy")
}

func TestCopyIsRefusedWhenTheSameCommandLearnsOfTheRemoval(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	bundle := tm.bob.path("dev.envopack")
	tm.bobMeddles("--bundle", bundle)
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.carol.envofs("pack", teamRef, "--from", bundle).exits(1).says("changes that bob made")
}
