package integration

import (
	"testing"
)

func TestRenamedWorkdirsAreToldApart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	u.in("a").inRepository()
	u.in("b").inRepository()
	before := u.snapshot(".")
	for _, script := range []string{
		`envofs up $1 --dir a; mv a old; mkdir a; envofs up $1 --dir a; envofs down old; cat a/.claude/rules/envo.md; envofs down a; rmdir a; mv old a`,
		`envofs up $1 --dir a; envofs up $1 --dir b; mv a t; mv b a; mv t b; envofs up $1 --dir a; envofs down a; cat b/.claude/rules/envo.md; envofs down b
			mv a t; mv b a; mv t b`,
		`cd a; envofs run $1 --attach -- mv ../a ../moved; mv ../moved ../a`,
		`pid=$(envofs up $1 --dir a --json | sed -n 's/ *"pid": \(.*\),/\1/p'); mv a moved; kill -9 $pid
			until envofs status | grep -q killed; do sleep 0.01; done; mv moved a`,
	} {
		u.sh(script, source).ok()
		u.wantSnapshot(before, ".")
	}
}

func TestCopiedWorkdirIsNotMistakenForAnAuthors(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	source := u.publish(skillRelease(1, "s"))
	u.sh(`mkdir a; envofs up $1 --dir a; cp -R a b; envofs up $1 --dir b`, source).exits(1).says("b/.envo is a copy of a mounted view")
	u.sh(`rm -r b/.envo; envofs up $1 --dir b; cat b/.claude/skills/s/SKILL.md`, source).ok()
}

func TestWorkdirThatLostItsMountDoesNotGetItsParents(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	inner := u.in("inner")
	inner.envofs("up", fixture(fleetV1), "--harness", "hermes")
	inner.crash(true)
	inner.run("umount", "--lazy", ".envo").ok()
	u.envofs("up", u.publish(skillRelease(1, "s"))).ok()
	inner.envofs("run", "-c", "echo $TOKEN").exits(1).says("inner is dead").hides("CANARY")
	inner.envofs("doctor").exits(3).says("inner is dead")

	u.sh(`rm -r inner; envofs status; test -L ~/.codex/auth.json; envofs down inner; ls -A ~`).ok().says("inner is dead", "is down\n.local\n")
}

func TestExcludeFileHidesNoneOfTheUsersWorkInAnotherWorktree(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.run("git", "worktree", "add", "-q", "../other").ok()
	other := u.in("../other")
	other.write(".envo/packs/mine", "x")
	other.write(".env.d/dev.local", "x")
	u.envofs("up", u.publish(skillRelease(1, "deploy"))).ok()
	other.write(".claude/skills/deploy/SKILL.md", "x")
	other.run("git", "status", "--porcelain", "-uall").prints("?? .claude/skills/deploy/SKILL.md\n?? .env.d/dev.local\n?? .envo/packs/mine\n")
	u.sh(`git add -A; git cat-file --batch-all-objects --batch`).ok().hides("CANARY", "# Environment")
}

func TestRunThatRacesAnUpSharesItsMount(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`for i in {1..10}; do envofs up $1 & envofs run $1 --attach -- true; wait $!; envofs down; done`, u.publish(skillRelease(1, "s"))).ok()
}

func TestUpThatRacesARunForAnotherHarnessFindsNothingMissing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`envofs up $1; ln -s "$(type -P true)" codex
		for i in {1..30}; do envofs run $1 -- ./codex & envofs up $1; envofs doctor; wait $!; done`, u.publish(skillRelease(1, "s"))).ok()
}

func TestDotDotMeansWhatItDoesToOtherPrograms(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`mkdir -p real/x link; ln -s ../real/x link/x; cp $1 real/pack; cp -R $2 link/pack
		cd link/x; envofs up ../pack --dir ..; envofs up "$PWD/../pack" --dir ..`, u.publish(skillRelease(1, "s")), fixture(fleetV1)).
		ok().says("acme/dev v1 is up in " + u.path("real"))
}

func TestAnotherUsersMountIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	u := newOrdinaryUser(t)
	u.as(0).with("HOME="+u.Root+"/root").envofs("up", u.publish(skillRelease(1, "s"))).ok()
	u.envofs("down").exits(1).says("belongs to uid 0", "sudo")
	u.envofs("run", "--", "true").exits(1).says("belongs to uid 0")
}
