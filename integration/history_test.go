package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/envofs/envofs/internal/author"
)

const teamRef = "acme/dev"

// teammate returns another person, with an empty home, who has the same key and registry.
func (r *testRegistry) teammate() *user {
	return newUser(r.owner.t).with("ENVO_REGISTRY="+r.URL, "ENVO_TOKEN="+r.Token)
}

// packs makes a version of acme/dev in which the NAME=value lines are set.
func (u *user) packs(vars string, flags ...string) result {
	u.t.Helper()
	return u.piping(vars).envofs(append([]string{"pack", teamRef, "--from-env", "-"}, flags...)...).hides("CANARY")
}

func (u *user) pushes(flags ...string) result {
	u.t.Helper()
	return u.envofs(append([]string{"push", teamRef}, flags...)...).hides("CANARY")
}

// gets returns what a command that runs with a source prints of a variable.
func (u *user) gets(source, name string) result {
	u.t.Helper()
	return u.envofs("run", source, "--no-mask", "--", "printenv", name)
}

func (u *user) inspects(source string) (summary author.Summary) {
	u.t.Helper()
	u.envofs("inspect", source, "--json").ok().decode(&summary)
	return summary
}

// alone returns the user without a registry.
func (u *user) alone() *user { return u.with("ENVO_REGISTRY=", "ENVO_TOKEN=") }

// serveFromBackup makes the registry's latest push the same bundle as an earlier one.
func (r *testRegistry) serveFromBackup(push int) {
	dir := r.Store + "/packs/" + teamRef + "/versions"
	versions, err := os.ReadDir(dir)
	must(r.owner.t, err, os.Link(fmt.Sprint(dir, "/", push), fmt.Sprint(dir, "/", len(versions)+1)))
}

// atOnce runs each author's part in its own goroutine, and fails if any prints an error.
func atOnce(t *testing.T, authors []*user, script string) {
	var running sync.WaitGroup
	for i, u := range authors {
		running.Go(func() {
			if output, err := u.command("bash", "-ec", script, "bash", fmt.Sprint(i)).CombinedOutput(); err != nil {
				t.Errorf("author %d: %v\n%s", i, err, output)
			}
		})
	}
	running.Wait()
}

func TestAuthorsWhoPushAtOnceLoseNothingAndLeaveNoSpareBlob(t *testing.T) {
	t.Parallel()
	const authors, rounds = 6, 4
	r, first := startRegistry(newUser(t))
	first.packs("SHARED=1").ok()
	first.pushes().ok()
	var team []*user
	for range authors {
		team = append(team, r.teammate())
	}
	atOnce(t, team, fmt.Sprintf(`for n in $(seq %d); do echo "KEY_$1_$n=1" | envofs pack acme/dev --from-env -; envofs push acme/dev; done`, rounds))
	if got := first.inspects(teamRef).Secrets; len(got) != 1+authors*rounds {
		t.Errorf("the registry holds %v", got)
	}
	blobs, _ := filepath.Glob(r.Store + "/packs/acme/dev/blobs/*")
	versions, _ := filepath.Glob(r.Store + "/packs/acme/dev/versions/*")
	if len(blobs) != len(versions) {
		t.Errorf("%d versions have %d blobs", len(versions), len(blobs))
	}
}

func TestAuthorsWhoWriteOneBundleAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	first := newUser(t)
	first.packs("SHARED=1", "--bundle", "team.envopack").ok()
	atOnce(t, []*user{first, newUser(t), newUser(t), newUser(t)},
		`for n in 1 2 3; do echo "KEY_$1_$n=1" | envofs pack acme/dev --from-env - --bundle `+first.path("team.envopack")+`; done`)
	if got := first.inspects("team.envopack").Secrets; len(got) != 13 {
		t.Errorf("the bundle holds %v", got)
	}
}

func TestPushFromAnOlderVersionKeepsEveryKindOfChange(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob := r.teammate()
	ann.write("deploy/SKILL.md", "one")
	ann.write("lint/SKILL.md", "one")
	ann.packs("OLD=CANARY-revoked\nTEAM=platform-blue\nPORT=8080", "--plain", "TEAM", "--skill", "deploy", "--skill", "lint").ok()
	ann.pushes().ok()
	bob.packs("NEW=CANARY-new").ok()
	ann.write("deploy/SKILL.md", "two")
	ann.envofs("pack", teamRef, "--unset", "OLD", "--skill", "deploy", "--drop-skill", "lint", "--require", "PORT",
		"--drop-plain", "TEAM", "--drop-plain", "PORT").ok()
	ann.pushes().ok()

	bob.pushes().ok().says("pushed acme/dev v3", "merged", "NEW")
	got := ann.inspects(teamRef)
	if !slices.Equal(got.Secrets, []string{"TEAM", "PORT", "NEW"}) || len(got.Plain) > 0 || len(got.Skills) != 1 || len(got.Required) != 1 {
		t.Errorf("the registry holds %+v", got)
	}
	ann.mount(teamRef).run("cat", ".envo/skills/deploy/SKILL.md").prints("two")
	ann.pushes().ok().says("nothing to push")
	bob.envofs("diff", teamRef, teamRef+"@3").ok().prints("")
}

func TestClashStopsUntilASideIsChosen(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob := r.teammate()
	ann.packs("TOKEN=CANARY-first").ok()
	ann.pushes().ok()
	bob.packs("TOKEN=CANARY-bobs\nBOB=1").ok()
	ann.packs("TOKEN=CANARY-anns\nANN=1").ok()
	ann.pushes().ok()

	bob.pushes().exits(1).says("both changed TOKEN", "--prefer ours", "--force")
	bob.packs("OTHER=1").exits(1).says("both changed TOKEN", "--prefer theirs")
	ann.gets(teamRef, "TOKEN").prints("CANARY-anns\n")
	bob.pushes("--prefer", "theirs").ok().says("settled TOKEN")
	ann.envofs("run", teamRef, "--no-mask", "--", "printenv", "TOKEN", "ANN", "BOB").prints("CANARY-anns\n1\n1\n")

	// A new value settles a clash too.
	ann.packs("ANN=2").ok()
	bob.packs("ANN=3").ok()
	ann.pushes().ok()
	bob.packs("ANN=4").ok().says("merged with")
	bob.pushes().ok()
	ann.gets(teamRef, "ANN").prints("4\n")
}

func TestUnrelatedFirstVersionsDoNotOverwriteEachOther(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob := r.teammate()
	ann.packs("TOKEN=CANARY-anns").ok()
	bob.packs("TOKEN=CANARY-bobs").ok()
	ann.pushes().ok()
	bob.pushes().exits(1).says("no common version", "TOKEN")
	ann.gets(teamRef, "TOKEN").prints("CANARY-anns\n")
}

func TestBundleInAFreshCloneIsExtended(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t), newUser(t)
	bundle := ann.path("team.envopack")
	for version := range 8 {
		ann.packs(fmt.Sprintf("A%d=1\nB%d=1", version, min(version, 6)), "--bundle", bundle).ok()
	}
	view := ann.mount(bundle)
	bob.packs("X=1", "--bundle", bundle).ok().says("acme/dev v9", "16 plain variables", "v8 in the bundle")
	view.envofs("refresh").ok().says("v9")
	bob.envofs("rollback", teamRef+"@8", "--bundle", bundle).ok().says("acme/dev v10", "removed    X")
	view.envofs("refresh").ok().says("v10")
}

func TestBundleOfAnotherEnvironmentOrKeyIsLeftAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.piping("A=1").envofs("pack", "acme/prod", "--from-env", "-", "--bundle", "prod.envopack").ok()
	u.with("ENVO_KEY="+strings.Repeat("a", 64)).packs("A=1", "--store", "other", "--bundle", "other.envopack").ok()
	const survey = `cksum *.envopack; find ~/.local/share`
	before := u.sh(survey).ok().Stdout
	u.packs("A=2", "--bundle", "prod.envopack").exits(1).says(`holds "acme/prod", not acme/dev`, "another file name")
	u.packs("A=2", "--bundle", "other.envopack").exits(1).says("does not match", "another file name")
	u.sh(survey).prints(before)
}

func TestGitConflictOnABundleIsSettledAsTheDocsSay(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t), newUser(t)
	ann.packs("SHARED=1", "--bundle", "team.envopack").ok()
	ann.sh("git init -q; git add .; git commit -qm one").ok()
	bob.sh(`git clone -q "$1" .`, ann.Dir).ok()
	for name, u := range map[string]*user{"ANN": ann, "BOB": bob} {
		u.packs(name+"=1", "--bundle", "team.envopack").ok()
		u.sh("git commit -qam more").ok()
	}
	bob.gets("team.envopack", "BOB").prints("1\n")
	bob.sh("git pull --no-rebase").exits(1).says("CONFLICT")
	bob.envofs("pack", teamRef, "--bundle", "team.envopack").exits(1).says("git conflict", "git checkout --theirs")
	bob.sh("git checkout --theirs team.envopack").ok()
	bob.gets("team.envopack", "BOB").exits(1).says("was not made from", "envofs pack acme/dev --bundle")
	bob.sh("envofs pack acme/dev --bundle team.envopack; git commit -qam merge").ok()
	ann.sh(`git pull -q --no-rebase "$1"; envofs run team.envopack -- printenv SHARED ANN BOB`, bob.Dir).ok().prints("1\n1\n1\n")
}

func TestForceAndRollbackMoveEveryReaderForward(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	reader := r.teammate()
	for version := 1; version <= 8; version++ {
		ann.packs(fmt.Sprint("N=", version)).ok()
	}
	ann.pushes().ok()
	view := reader.mount(teamRef)

	ann.envofs("push", teamRef+"@7").exits(1).says("older than v8", "--force")
	ann.envofs("push", teamRef+"@7", "--force").ok().says("acme/dev v9", "changed  N")
	view.envofs("refresh").ok().says("v9")
	view.run("cat", ".envo/secrets/keys/N").prints("7")
	reader.gets(teamRef, "N").prints("7\n")
	reader.packs("M=1").ok().says("acme/dev v10")

	ann.envofs("rollback", teamRef+"@2").ok().says("acme/dev v10", "envofs push acme/dev")
	ann.pushes().ok()
	view.envofs("refresh").ok()
	view.run("cat", ".envo/secrets/keys/N").prints("2")
	ann.envofs("rollback", teamRef+"@99").exits(1).says("it has no v99", "envofs log acme/dev")
}

func TestOlderPackIsRefusedAfterARefusalOrADeletedCache(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	reader := r.teammate()
	for _, vars := range []string{"TOKEN=CANARY-revoked", "TOKEN=CANARY-rotated"} {
		ann.packs(vars).ok()
		ann.pushes().ok()
	}
	reader.gets(teamRef, "TOKEN").prints("CANARY-rotated\n")
	r.serveFromBackup(1)
	reader.with("ENVO_TOKEN=envo_mistyped").gets(teamRef, "TOKEN").says("401")
	must(t, os.RemoveAll(reader.path("~/.cache")))
	reader.gets(teamRef, "TOKEN").prints("").says("older than the v2", "envofs push acme/dev")
	reader.envofs("inspect", teamRef).ok().says("acme/dev v1", "a mount would refuse")
	reader.packs("NEW=1").exits(1).says("no longer has the v2")

	ann.pushes().ok().says("pushed acme/dev v2")
	reader.gets(teamRef, "TOKEN").prints("CANARY-rotated\n")

	r.serveFromBackup(1)
	_, forget, _ := strings.Cut(reader.gets(teamRef, "TOKEN").Stderr, "run `rm ")
	reader.sh("rm " + strings.TrimSuffix(forget, "`\n")).ok()
	reader.gets(teamRef, "TOKEN").prints("CANARY-revoked\n")
}

func TestLostVersionCanBeGivenUpWithoutLockingItsReadersOut(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob, reader := r.teammate(), r.teammate()
	for _, vars := range []string{"A=1", "LOST=1"} {
		ann.packs(vars).ok()
		ann.pushes().ok()
	}
	view := reader.mount(teamRef)
	bob.gets(teamRef, "LOST").ok()
	r.serveFromBackup(1)
	bob.packs("B=1").exits(1).says("--base registry")
	bob.packs("B=1", "--base", "registry").ok().says("acme/dev v3", "the v2 that the registry once had is left behind")
	bob.pushes().ok()
	view.envofs("refresh").ok()
	view.run("ls", ".envo/secrets/keys").prints("A\nB\n")
}

func TestVersionUnderAFastClockDoesNotComeBack(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	// Nothing authenticates the time of a pack that has no record.
	ann.sh(`cp -R "$FIXTURES/released/store/acme/old" .
		sed -i 's/"createdAt": "20/"createdAt": "21/' old/v1/manifest.json
		sed -i 's/"v1@20/"v1@21/' old/v2/manifest.json`).ok()
	ann.envofs("push", "old/v1", "--ref", teamRef).ok()
	view := r.teammate().mount(teamRef)
	ann.envofs("push", "old/v2", "--ref", teamRef).ok()
	view.envofs("refresh").ok()
	ann.envofs("push", "old/v1", "--ref", teamRef).exits(1).says("older")
	r.serveFromBackup(1)
	view.envofs("refresh").exits(1).says("older than the mounted v2")
	view.run("cat", ".envo/secrets/keys/TOKEN").prints("fake-CANARY-token-two")
}

func TestRefreshSaysThatAVersionIsNotPushed(t *testing.T) {
	t.Parallel()
	_, u := startRegistry(newUser(t))
	u.packs("A=1").ok()
	u.pushes().ok()
	view := u.mount(teamRef)
	u.packs("A=2").ok()
	view.envofs("refresh").ok().says("v2 in the local store is not pushed", "envofs push acme/dev")
	u.gets(teamRef, "A").prints("1\n").says("v2 in the local store is not pushed")
	u.pushes().ok()
	view.envofs("refresh").ok().says("now at acme/dev v2").hides("not pushed")
}

func TestPushGetsPastADamagedVersionInTheRegistry(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	ann.packs("A=1").ok()
	ann.pushes().ok()
	dir := r.Store + "/packs/acme/dev"
	must(t, os.WriteFile(dir+"/versions/2", nil, 0o600))
	r.teammate().envofs("inspect", teamRef).exits(1).says("push 2 of acme/dev is damaged", "versions/2", "push")
	ann.pushes().ok().says("damaged")
	r.teammate().gets(teamRef, "A").prints("1\n")

	must(t, os.WriteFile(dir+"/versions/4", []byte("{}"), 0o600))
	bob := r.teammate()
	bob.packs("B=1").ok().says("damaged", "v1 in the registry")
	bob.pushes().ok()
	ann.gets(teamRef, "B").prints("1\n")

	must(t, os.RemoveAll(dir+"/blobs"), os.RemoveAll(ann.path("~/.cache")))
	ann.pushes().exits(1).says("is missing", "--force")
	ann.pushes("--force").ok()
	bob.gets(teamRef, "A").ok().prints("1\n")
}

func TestForceChangesTheKeyWithoutLockingReadersOut(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	ann.packs("A=1").ok()
	ann.pushes().ok()
	newKey := "ENVO_KEY=" + strings.Repeat("b", 64)
	bob := r.teammate().with(newKey)
	bob.packs("A=2", "--base", "store").ok()
	bob.pushes().exits(1).says("cannot see what the push would replace")
	bob.pushes("--force").ok()
	ann.with(newKey).gets(teamRef, "A").prints("2\n")
}

func TestForgedPlainMarkIsIgnored(t *testing.T) {
	t.Parallel()
	_, u := startRegistry(newUser(t))
	u.packs("TOKEN=CANARY-4f1c9a7e20b3", "--store", "s").ok()
	u.sh(`sed -i 's/"writer"/"plainKeys": ["TOKEN"], "writer"/' s/acme/dev/v1/manifest.json; echo CANARY-4f1c9a7e20b3 > leaked`).ok()
	u.envofs("push", "s/acme/dev").ok()
	for _, source := range []string{"s/acme/dev", teamRef} {
		u.envofs("run", source, "--mask", "--", "printenv", "TOKEN").prints("<envofs:TOKEN>\n")
		u.envofs("scan", source, "leaked").exits(3).says("TOKEN")
	}
	u.mount(u.path("s/acme/dev")).envofs("doctor").says("nothing authenticates the plain mark of TOKEN")
}

func TestMarksOverruleTheHeuristicAndOutliveOnlyAHarmlessValue(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	wantPlain := func(names ...string) {
		t.Helper()
		if got := u.inspects(teamRef).Plain; !slices.Equal(got, names) {
			t.Errorf("%v are plain, want %v", got, names)
		}
	}
	u.packs("PIN=83920174\nPORT=8080\nTEAM=platform-blue", "--plain", "TEAM", "--drop-plain", "PORT").ok()
	wantPlain("TEAM")
	u.packs("PORT=9090\nTEAM=platform-green").ok().says("TEAM is still marked plain")
	wantPlain("TEAM")
	u.packs("TEAM=postgres://app:CANARY-pass@db/app").ok().says("TEAM is no longer marked plain")
	wantPlain()
	u.envofs("pack", teamRef, "--unset", "PORT").ok()
	u.packs("PORT=8080").ok()
	wantPlain("PORT")
}

func TestStaleProviderKeyInAShellDoesNotUndoARotation(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	const revoked, current = "OPENAI_API_KEY=CANARY-revoked", "OPENAI_API_KEY=CANARY-current"
	ann.with(revoked).packs("A=1", "--auth", "openai").ok()
	ann.with(current).envofs("pack", teamRef).ok()
	ann.pushes().ok()
	bob := r.teammate().with(revoked)
	bob.packs("B=1").ok().says("OPENAI_API_KEY", "--auth openai")
	bob.pushes().ok()
	ann.gets(teamRef, "OPENAI_API_KEY").prints("CANARY-current\n")
	bob.packs("B=2", "--auth", "openai").ok()
	bob.alone().gets(teamRef, "OPENAI_API_KEY").prints("CANARY-revoked\n")
}

func TestRollbackNamesTheUnpushedChangesThatItLeavesBehind(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	ann.packs("A=1").ok()
	ann.pushes().ok()
	ann.packs("MINE=1").ok()
	bob := r.teammate()
	bob.packs("B=1").ok()
	bob.pushes().ok()
	ann.envofs("rollback", teamRef+"@1").ok().says("left behind", "MINE")
}

func TestPruneKeepsTheOnlyCopyOfWhatARegistryHasLost(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	for _, vars := range []string{"A=1", "A=2", "A=3"} {
		ann.packs(vars).ok()
		ann.pushes().ok()
	}
	r.serveFromBackup(2)
	ann.gets(teamRef, "A").exits(1)
	ann.envofs("prune", "--all").exits(1).says("not pushed: acme/dev@3")
	ann.pushes().ok()
	ann.envofs("prune", "--all").ok()
}

func TestAuthorRemembersTheBundleThatTheyWroteUnderAnyPath(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("TOKEN=CANARY-revoked", "--bundle", "team.envopack").ok()
	u.sh("cp team.envopack old; ln -s . here").ok()
	u.packs("TOKEN=CANARY-current", "--bundle", "team.envopack").ok()
	u.sh("cp old team.envopack").ok()
	for _, path := range []string{"team.envopack", "here/team.envopack"} {
		u.gets(path, "TOKEN").exits(1).says("older").hides("CANARY")
	}
}

func TestLiveWorkdirTakesAHistoryThatStartsAgainUnderANewKey(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	ann.packs("A=1").ok()
	ann.pushes().ok()
	ann.envofs("up", teamRef).ok()
	ann.envofs("keygen", "--output", ann.Root+"/new.key").ok()
	bob := r.teammate().with("ENVO_KEY=" + ann.read(ann.Root+"/new.key"))
	bob.packs("A=2", "--base", "store").ok()
	bob.pushes("--force").ok()
	ann.envofs("up", teamRef, "--key-file", ann.Root+"/new.key").ok()
	ann.envofs("run", "--", "printenv", "A").prints("2\n")
}
