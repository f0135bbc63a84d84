package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
)

// The first release wrote everything in testdata/released.

const oldRef = "acme/old"

func (u *user) withReleasedStore() *user {
	u.sh(`mkdir -p ~/.local/share/envofs; cp -R "$FIXTURES/released/store" ~/.local/share/envofs/packs`).ok()
	return u
}

// wantEveryOldVersion compares each version in the store with its fixture, file by file.
func (u *user) wantEveryOldVersion() {
	u.t.Helper()
	u.sh(`for version in old@1 old@2 old@3 other@1; do
		envofs export acme/$version --format pack --output out
		diff -r -x manifest.json out "$FIXTURES/released/store/acme/${version/@//v}"
		test $version = other@1 -o -x out/skills/deploy/scripts/ship
		rm -r out
	done`).ok()
}

func TestReleasedStoreOpensAndIsSealedByTheNextPack(t *testing.T) {
	t.Parallel()
	u := newUser(t).withReleasedStore()
	u.wantEveryOldVersion()
	log := u.envofs("log", oldRef).ok().says("acme/old@3", "changed  TOKEN", "removed  OLD", "skill deploy").Stdout
	u.envofs("doctor").says("skills in plaintext", "acme/old@1", "acme/other@1")
	view := u.mount(oldRef)
	view.envofs("doctor").says("skills in plaintext")

	u.piping("1").envofs("pack", oldRef, "--set", "NEW", "--keep-auth").ok().says("acme/old v4", "sealed 4 earlier versions", "plain mark of TEAM")
	u.run("grep", "-r", "SKILLTEXT", u.Home).exits(1)
	u.wantEveryOldVersion()
	u.envofs("log", oldRef).says(log)
	view.envofs("refresh").ok().says("v4")
	view.envofs("doctor").hides("plaintext")
	u.envofs("rollback", oldRef+"@1", "--old-secrets").ok()
	u.gets(oldRef, "OLD").prints("fake-CANARY-old-value\n")
}

func TestKillAtAnyStepOfSealingLosesNothing(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "strace")
	for _, call := range []string{"/^rename", "unlinkat"} {
		// Each pack is killed a little later than the last, and takes up what that one left.
		u, kills := newUser(t).withReleasedStore(), 0
		for step := 1; step < 200; step++ {
			inject := fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, step)
			if u.run("strace", "-f", "-o", "/dev/null", "-e", "trace="+call, "-e", inject, "envofs", "pack", oldRef, "--require", "TEAM", "--keep-auth").Exit == 0 {
				break
			}
			kills++
			u.wantEveryOldVersion()
		}
		if kills < 2 {
			t.Errorf("%s: only %d packs were killed, so this proves nothing", call, kills)
		}
		u.wantEveryOldVersion()
		u.run("grep", "-r", "SKILLTEXT", u.Home).exits(1)
	}
}

func TestReleasedBundleKeepsItsMarksAndIsExtended(t *testing.T) {
	t.Parallel()
	for _, u := range []*user{newUser(t), newUser(t).withReleasedStore()} {
		u.run("cp", fixture("released/old.v3.envopack"), "team.envopack").ok()
		view := u.mount("team.envopack")
		u.piping("CANARY-new").envofs("pack", oldRef, "--set", "NEW", "--keep-auth", "--bundle", "team.envopack").ok().says("acme/old v4").hides("plain mark")
		view.envofs("refresh").ok().says("v4")
		if got := u.inspects("team.envopack"); !slices.Equal(got.Plain, []string{"TEAM"}) || len(got.Skills) != 3 || len(got.Auth) != 1 {
			t.Errorf("the bundle holds %+v", got)
		}
	}
}

func TestReleasedRegistryAndCacheGoOn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.run("cp", "-R", fixture("released/registry"), u.Root+"/registry").ok()
	r, u := startRegistry(u)

	reader := r.teammate()
	slot := sha256.Sum256([]byte(r.URL + "\n" + oldRef))
	reader.write(fmt.Sprintf("~/.cache/envofs/registry/%x/latest", slot[:16]), readFile(t, fixture("released/cached-v2")))
	versions := r.Store + "/packs/acme/old/versions/"
	must(t, os.Link(versions+"1", versions+"3"))
	reader.gets(oldRef, "TOKEN").prints("").says("older than the v2")
	must(t, os.Link(versions+"2", versions+"4"))
	r.down.Store(true)
	reader.gets(oldRef, "TOKEN").prints("fake-CANARY-token-two\n").says("cached")
	r.down.Store(false)

	// A store that stopped at v1 has a change of its own, and v2 has no record of what it changed.
	u.withReleasedStore().sh(`rm -r ~/.local/share/envofs/packs/acme/old/v[23]`).ok()
	u.piping("1").envofs("pack", oldRef, "--set", "NEW", "--keep-auth", "--base", "store").ok()
	u.envofs("push", oldRef).ok().says("merged")
	if got := reader.inspects(oldRef); strings.Join(got.Secrets, " ") != "TOKEN TEAM NEW" || !slices.Contains(got.Plain, "TEAM") || len(got.Skills) != 3 {
		t.Errorf("the registry holds %+v", got)
	}
	reader.gets(oldRef, "TOKEN").prints("fake-CANARY-token-two\n")
}

// testdata/sealed has the formats that came after the first release.
func TestCommittedSealedStoreAndSeenRecordStillOpen(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`mkdir -p ~/.local/share/envofs ~/.local/state/envofs
		cp -R "$FIXTURES/sealed/packs" ~/.local/share/envofs; cp -R "$FIXTURES/sealed/seen" ~/.local/state/envofs`).ok()
	u.envofs("log", "acme/sealed").ok().says("acme/sealed@2", "a new token", "changed  TOKEN")
	u.gets("acme/sealed@1", "TOKEN").prints("fake-CANARY-first\n")
	u.mount("acme/sealed").run("cat", ".envo/skills/notes/SKILL.md").ok().prints("Write the notes.\n")
	u.envofs("prune", "acme/sealed", "--keep", "1").ok() // the record says that v1 was pushed
}

func TestStoredReferencesContextBindingAndOwnVariablesOpen(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`mkdir -p ~/.local/share/envofs; cp -R "$FIXTURES/additions/mine" ~/.local/share/envofs`).ok()
	view := u.mount(fixture("additions/shop.envopack"))
	view.envofs("run", "--no-mask", "--", "printenv", "MY_URL").ok().prints(`postgres://localhost:5432/"shop"_test` + "\n")
	view.run("cat", ".envo/ENVIRONMENT.md", ".envo/secrets/keys/API_KEY").ok().says("Deploy on weekdays.", "api.example.com").hides("CANARY")
	if got := view.status().Harnesses; !slices.Equal(got, []string{"claude-code", "pi"}) {
		t.Errorf("the harnesses are %v", got)
	}
}
