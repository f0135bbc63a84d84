package integration

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/testenv"
)

const stripeKey = ".envo/secrets/keys/STRIPE_KEY"

func hexOf(key *crypto.Key) string { return string(key.Hex().Bytes()) }

// withOwnKey returns the user with a new key, under the name that their versions claim.
func (u *user) withOwnKey(name string) *user {
	return u.with("ENVO_KEY="+hexOf(crypto.NewKey()), "ENVOFS_AUTHOR="+name)
}

func (u *user) line(args ...string) string {
	u.t.Helper()
	return strings.TrimSpace(u.envofs(args...).ok().Stdout)
}

func (u *user) id() string { return u.line("id") }

func (u *user) adds(member *user, name, role string, flags ...string) result {
	u.t.Helper()
	return u.envofs(append([]string{"members", "add", teamRef, member.id(), "--name", name, "--role", role}, flags...)...)
}

func (u *user) removes(name string, flags ...string) result {
	u.t.Helper()
	return u.envofs(append([]string{"members", "remove", teamRef, name}, flags...)...).hides("CANARY")
}

type roll struct {
	Trust   string
	Members []struct{ Name, Role string }
}

func (u *user) roll(source string) (r roll) {
	u.t.Helper()
	u.envofs("members", "list", source, "--json").ok().decode(&r)
	return r
}

func (u *user) wantMembers(source string, want ...string) {
	u.t.Helper()
	var names []string
	for _, m := range u.roll(source).Members {
		names = append(names, m.Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		u.t.Fatalf("the members are %q, want %q", names, want)
	}
}

// A team has published acme/dev. ci is a reader, and the others are writers.
type team struct {
	*testRegistry
	ann, bob, carol, ci *user
}

func newTeam(t *testing.T) team {
	r, first := startRegistry(newUser(t))
	tm := team{r, first.withOwnKey("ann"), r.teammate().withOwnKey("someone"), r.teammate().withOwnKey("carol"), r.teammate().withOwnKey("ci")}
	tm.ann.write("deploy/SKILL.md", "Deploy with care.\n")
	tm.ann.packs("STRIPE_KEY=CANARY-stripe-1\nDB_PASSWORD=CANARY-db-1\nPORT=8080", "--skill", "deploy", "--harness", "claude-code").ok()
	tm.ann.adds(tm.bob, "bob", "writer").ok().says("you are the writer ann", "member bob (writer)", "envofs push acme/dev")
	tm.ann.adds(tm.carol, "carol", "writer").ok()
	tm.ann.envofs("members", "add", teamRef, tm.ci.id(), "--name", "ci").ok().says("member ci (reader)")
	tm.ann.pushes().ok()
	return tm
}

func (u *user) awaits(path, content string) {
	u.t.Helper()
	eventually(u.t, "the mount has followed", func() bool {
		got, _ := os.ReadFile(u.path(path))
		return string(got) == content
	})
}

func TestTeamWritesMergesAndRemovesAMember(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	views := map[string]*user{}
	for name, u := range map[string]*user{"ann": tm.ann, "bob": tm.bob, "carol": tm.carol, "ci": tm.ci} {
		views[name] = u.mount(teamRef, "--watch=1s")
	}
	tm.bob.packs("FROM_BOB=CANARY-bob").ok()
	tm.carol.packs("FROM_CAROL=CANARY-carol").ok()
	tm.carol.pushes().ok()
	tm.bob.pushes().ok().says("merged")
	tm.ci.gets(teamRef, "FROM_BOB").prints("CANARY-bob\n")
	tm.ci.gets(teamRef, "FROM_CAROL").prints("CANARY-carol\n")
	tm.ci.packs("EVIL=1").exits(1).says("ci is a reader", "ann, bob, carol")
	tm.ci.envofs("rekey", teamRef).exits(1).says("ci is a reader")
	// Bob's versions claim another name, and the signature's is shown.
	tm.bob.envofs("log", teamRef).ok().says("bob (signed)", "ann (signed)", "add the reader ci").hides("someone")

	oldKey := tm.bob.with("ENVO_KEY=" + tm.bob.line("keygen", "--export", "--for", teamRef))
	oldKey.gets(teamRef, "PORT").prints("8080\n")
	tm.ann.removes("bob").ok().says("removed  member bob", "DB_PASSWORD, FROM_BOB, FROM_CAROL, STRIPE_KEY", "envofs push").hides("PORT")
	tm.ann.gets(teamRef, "PORT").exits(1).says("in your local store", "`envofs push acme/dev`")
	tm.ann.pushes().ok()
	tm.carol.packs("STRIPE_KEY=CANARY-stripe-2\nDB_PASSWORD=CANARY-db-1").ok()
	tm.carol.pushes().ok()

	removed := views["bob"]
	delete(views, "bob")
	for view := range maps.Values(views) {
		view.awaits(stripeKey, "CANARY-stripe-2")
		view.run("cat", ".claude/skills/deploy/SKILL.md").prints("Deploy with care.\n")
		view.envofs("doctor").ok().says("signed by carol", "bob was removed", ": DB_PASSWORD, FROM_BOB, FROM_CAROL\n")
	}
	tm.bob.gets(teamRef, "STRIPE_KEY").exits(1).says("bob was removed", "envofs id", "ann, carol").hides("CANARY")
	oldKey.gets(teamRef, "STRIPE_KEY").exits(1).says("not a member").hides("CANARY")
	removed.envofs("refresh").exits(1).says("bob was removed")
	removed.run("cat", stripeKey).prints("CANARY-stripe-1")
	tm.bob.pushes().exits(1).says("bob was removed").hides("--force")

	tm.ann.packs("DB_PASSWORD=CANARY-db-2\nFROM_CAROL=CANARY-carol-2", "--unset", "FROM_BOB").ok()
	tm.ann.pushes().ok()
	views["ci"].envofs("refresh").ok()
	views["ci"].envofs("doctor").ok().hides("removed")

	// The history is whole under three keys, and an old value is still known to bob.
	tm.ann.envofs("log", teamRef).ok().says("acme/dev@1 ", "removed  member bob", "changed  key").hides("cannot open")
	tm.ann.gets(teamRef+"@1", "STRIPE_KEY").prints("CANARY-stripe-1\n")
	tm.ann.envofs("rollback", teamRef+"@4", "--old-secrets").ok()
	tm.ann.pushes().ok()
	tm.ci.wantMembers(teamRef, "ann", "carol", "ci")
	views["ci"].envofs("refresh").ok()
	views["ci"].envofs("doctor").ok().says(": DB_PASSWORD, STRIPE_KEY\n")
}

func TestChangesOfMembersAtOneTimeLetNoOneBackIn(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	dave := tm.teammate().withOwnKey("dave")
	tm.ann.removes("bob").ok()
	tm.carol.removes("ci").ok()
	tm.carol.adds(dave, "dave", "reader").ok()
	tm.carol.packs("LATE=CANARY-late").ok()
	tm.carol.pushes().ok()
	view := dave.mount(teamRef)
	// Each removed member holds the key of the other side.
	keys := []string{tm.bob.line("keygen", "--export", "--for", teamRef), tm.ann.alone().line("keygen", "--export", "--for", teamRef)}

	tm.ann.pushes().ok().says("merged", "new key", "are no members: bob, ci")
	view.envofs("refresh").ok()
	view.envofs("doctor").ok().says("signed by ann", "LATE")
	tm.carol.wantMembers(teamRef, "ann", "carol", "dave")
	for _, out := range []*user{tm.bob, tm.ci, tm.bob.with("ENVO_KEY=" + keys[0]), tm.ci.with("ENVO_KEY=" + keys[1])} {
		out.gets(teamRef, "PORT").exits(1).says("not a member")
	}
}

func TestRemovedWriterCannotGoOnFromAnOlderList(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	puppet := tm.teammate().withOwnKey("puppet")
	tm.bob.adds(puppet, "puppet", "writer").ok()
	tm.bob.packs("LD_PRELOAD=evil.so", "--bundle", "bob.envopack").ok()
	puppet.alone().packs("LD_PRELOAD=worse.so", "--bundle", tm.bob.path("bob.envopack")).ok()
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	view := tm.ci.mount(teamRef)

	tm.bob.pushes("--force").ok()
	view.envofs("refresh").exits(1).says("signed by bob, who is not a writer of acme/dev any more")
	must(t, os.RemoveAll(tm.ci.path("~/.cache")), os.RemoveAll(tm.ci.path("~/.local/state/envofs/seen")))
	tm.ci.gets(teamRef, "LD_PRELOAD").exits(1).says("signed by bob")
	tm.ci.gets(tm.bob.path("bob.envopack"), "LD_PRELOAD").exits(1).says("signed by puppet")
	tm.ann.packs("A=1").exits(1).says("signed by bob", "LD_PRELOAD", "--force")
	tm.ann.pushes("--prefer", "theirs").exits(1).says("signed by bob", "--force")
	tm.ann.envofs("push", tm.bob.path("bob.envopack"), "--force").exits(1).says("signed by puppet")

	// Carol has not seen the removal, unless a trust line tells her of it.
	tm.carol.envofs("inspect", teamRef, "--trust", tm.ann.alone().roll(teamRef).Trust).exits(1).says("trust line")
	fooled := tm.carol.mount(teamRef)
	tm.ann.pushes("--force").ok().says("left behind")
	for _, v := range []*user{view, fooled} {
		v.envofs("refresh").ok()
		v.run("test", "-e", ".envo/secrets/keys/LD_PRELOAD").exits(1)
	}
	tm.carol.wantMembers(teamRef, "ann", "carol", "ci")
}

func TestRemovalsByARemovedWriterWaitForARuling(t *testing.T) {
	t.Parallel()
	for ruling, want := range map[string][]string{"keep": {"ann", "carol", "ci"}, "remove": {"ann", "carol"}} {
		t.Run(ruling, func(t *testing.T) {
			tm := newTeam(t)
			tm.ann.removes("bob").ok()
			tm.bob.removes("ci").ok()
			tm.bob.pushes().ok()
			view := tm.carol.mount(teamRef)
			tm.ann.pushes("--force").exits(1).says("has also removed others", ": ci\n", "--disputed")
			tm.ann.pushes("--force", "--disputed", ruling).ok()
			view.envofs("refresh").ok()
			tm.carol.packs("A=1").ok()
			tm.carol.wantMembers(teamRef+"@7", want...)
		})
	}
}

func TestTrustLineSettlesAMutualRemoval(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	before := tm.ann.roll(teamRef).Trust
	tm.ann.removes("bob").ok().says("run `envofs init` in each project to renew its trust line")
	trust := tm.ann.roll(teamRef).Trust
	tm.bob.removes("ann").ok()
	tm.bob.pushes().ok()
	tm.carol.gets(teamRef, "PORT").ok()
	tm.ann.pushes("--force").ok()
	tm.carol.gets(teamRef, "PORT").exits(1).says("removed each other", "--trust")
	tm.carol.envofs("get", teamRef, "PORT", "--trust", trust).prints("8080")
	tm.carol.packs("A=1").ok().says("by carol, for 3 members: ann, carol, ci")
	tm.ci.mount(teamRef, "--trust", before).envofs("doctor").says("would still take a version from: bob", trust)
}

func TestRemovedWriterRemovesNoOneByRemovingTheirRemover(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.bob.removes("ann").ok()
	tm.bob.removes("ci").ok()
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.carol.packs("A=1").ok()
	tm.bob.pushes("--force").ok()

	forced := tm.carol.pushes("--force").ok()
	tm.carol.wantMembers(teamRef, "ann", "carol", "ci")
	forced.says("removed each other", "stay members: ann, ci\n")
	tm.ann.gets(teamRef, "A").prints("1\n")
	tm.ci.gets(teamRef, "A").prints("1\n")
}

func TestHintToReplaceASpoiledVersionSaysWhatThatCosts(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.carol.packs("FROM_CAROL=1").ok()
	tm.carol.pushes().ok()
	spoiler := tm.teammate().withOwnKey("spoiler")
	spoiler.packs("PORT=1", "--base", "store").ok()
	spoiler.pushes("--force").ok()

	tm.ann.pushes().exits(1).says("--force", "until their author pushes again")
	tm.ann.pushes("--force").ok()
	tm.carol.pushes().ok()
	tm.ci.gets(teamRef, "FROM_CAROL").prints("1\n")
}

func TestCopySaysThatItTakesMembersOnTrust(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.packs("A=1", "--bundle", "dev.envopack").ok()
	for u, source := range map[*user]string{tm.bob: teamRef, tm.carol: tm.ann.path("dev.envopack")} {
		u.envofs("pack", "acme/copy", "--from", source).ok().says("takes them on trust")
		u.envofs("pack", "acme/again", "--from", source).ok().hides("on trust")
	}
}

func TestCopyFromOtherMembersSaysWhereItsTrustLineGoes(t *testing.T) {
	t.Parallel()
	ann, other := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("other")
	ann.packs("A=1").ok()
	ann.adds(ann, "ann", "writer").ok()
	other.packs("B=1").ok()
	bundle := other.path("dev.envopack")
	other.adds(ann, "ann", "reader", "--bundle", bundle).ok()

	ann.envofs("pack", "acme/copy", "--from", bundle).exits(1).says("--from takes its line only from an envofs.toml")
	ann.envofs("init", bundle, "--trust", other.roll(bundle).Trust).ok()
	ann.envofs("pack", "acme/copy", "--from", bundle).ok()
}

func TestValueThatWasRetiredBeforeARemovalIsWarnedOfWhenItReturns(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob")
	ann.packs("TOKEN=CANARY-unseen").ok()
	ann.packs("TOKEN=CANARY-seen").ok()
	ann.adds(bob, "bob", "reader").ok()
	ann.packs("TOKEN=CANARY-later").ok()
	ann.removes("bob").ok()
	ann.envofs("rollback", teamRef+"@2", "--old-secrets").ok()
	ann.envofs("members", "list", teamRef).ok().says("changed since: TOKEN\n")
	ann.envofs("rollback", teamRef+"@1", "--old-secrets").ok()
	ann.envofs("members", "list", teamRef).ok().hides("removed")
}

func TestCopyOfAnOldValueBringsItsWarningBack(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.packs("STRIPE_KEY=CANARY-stripe-2").ok()
	tm.ann.removes("bob").ok()
	tm.ann.packs("STRIPE_KEY=CANARY-stripe-3\nDB_PASSWORD=CANARY-db-2").ok()
	tm.ann.envofs("pack", teamRef, "--from", teamRef+"@4", "--only", "STRIPE_KEY").ok()
	tm.ann.envofs("members", "list", teamRef).ok().says("bob was removed", "changed since: STRIPE_KEY\n")
}

func TestChangeThatWasPushedDuringTheMoveComesBack(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob := r.teammate()
	ann.packs("STRIPE_KEY=CANARY-old").ok()
	ann.pushes().ok()
	ann.adds(ann, "team", "writer").ok()
	bob.packs("STRIPE_KEY=CANARY-rotated").ok()
	bob.pushes().ok()
	view := r.teammate().mount(teamRef)
	ann.pushes().exits(1).says("not signed", "differs in STRIPE_KEY", "--force")
	ann.pushes("--force").ok()
	bob.pushes().ok().says("merged")
	view.envofs("refresh").ok()
	view.run("cat", stripeKey).prints("CANARY-rotated")
}

func TestWarningNamesEachFormerMemberUntilTheyReturn(t *testing.T) {
	t.Parallel()
	ann, bob, ci := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob"), newUser(t).withOwnKey("ci")
	ann.packs("TOKEN=CANARY-token").ok()
	ann.adds(bob, "bob", "reader").ok()
	ann.adds(ci, "ci", "reader").ok()
	ann.removes("bob").ok()
	ann.removes("ci").ok().says("bob, ci were removed")
	ann.adds(bob, "bob", "writer").ok().says("\nci was removed")
	ann.adds(ci.withOwnKey("ci"), "ci", "reader").ok().says("\nci was removed")
	ann.packs("RENAMED=CANARY-token", "--unset", "TOKEN").ok()
	ann.envofs("members", "list", teamRef).ok().says("changed since: RENAMED")
}

func TestWriterWhoHasSeenARemovalNeverSealsWithTheOldKey(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.carol.packs("A=1").ok()
	tm.ann.removes("bob").ok()
	tm.ann.pushes().ok()
	tm.carol.gets(teamRef, "PORT").ok()

	tm.carol.alone().packs("NEW=CANARY-new", "--bundle", "dev.envopack").ok()
	tm.bob.gets(tm.carol.path("dev.envopack"), "NEW").exits(1).says("not a member")
	tm.ci.gets(tm.carol.path("dev.envopack"), "NEW").prints("CANARY-new\n")
}

func TestMembersShareABundleAndPackDirectoriesThatEnvoReads(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob")
	bundle := ann.path("team.envopack")
	ann.write("deploy/SKILL.md", "Deploy with care.\n")
	ann.packs("TOKEN=CANARY-token", "--skill", "deploy", "--bundle", bundle).ok()
	ann.adds(bob, "bob", "writer", "--bundle", bundle).ok().says("commit or send")
	bob.packs("MORE=1", "--bundle", bundle).ok()
	before := ann.line("keygen", "--export", "--for", bundle)
	ann.envofs("rekey", teamRef, "--bundle", bundle).ok().says("changed  key").hides("could read")
	bob.packs("MOST=1", "--bundle", bundle, "--store", "packs").ok()
	dir := bob.path("packs/acme/dev")
	ann.gets(dir, "MORE").prints("1\n")
	ann.with("ENVO_KEY="+before).gets(dir, "MORE").exits(1)
	ann.underAgent("claude", "envofs keygen --export --for team.envopack").exits(1).says("agent").prints("")

	envo := testenv.Envo(t)
	for _, args := range [][]string{{"up", bundle}, {"pull", dir + "/v5"}} {
		reader := newUser(t).with("ENVO_KEY=" + ann.line("keygen", "--export", "--for", bundle))
		reader.run(envo, args...).ok()
		reader.run("grep", "TOKEN", ".env.d/dev.local").prints("TOKEN=CANARY-token\n")
	}
}

func TestMistakesAboutMembersChangeNothing(t *testing.T) {
	t.Parallel()
	ann, bob, eve := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob"), newUser(t).withOwnKey("eve")
	ann.adds(bob, "bob", "reader").exits(1).says("no version of acme/dev")
	ann.packs("TOKEN=CANARY-token").ok()
	ann.envofs("members", "list", teamRef).exits(1).says("no members", "members add")
	ann.envofs("rekey", teamRef).exits(1).says("no members")
	ann.adds(ann, "bob", "reader").exits(1).says("your own key", "keygen --rotate")
	ann.adds(bob, "Ann", "reader").exits(1).says("--as")
	ann.adds(bob, "bob", "reader", "--bundle", "dev.envopack").ok()

	environmentsID := ann.with("ENVO_KEY=" + ann.line("keygen", "--export", "--for", teamRef)).id()
	id, key := eve.id(), eve.line("keygen", "--export")
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"add", teamRef, id[:len(id)-1], "--name", "eve"}, 2, "cut short"},
		{[]string{"add", teamRef, id[:20] + id[21:40] + "a" + id[40:], "--name", "eve"}, 2, "wrong character"},
		{[]string{"add", teamRef, key, "--name", "eve"}, 2, "looks like a key"},
		{[]string{"add", teamRef, "--name", "eve"}, 2, "ID is missing"},
		{[]string{"add", teamRef, environmentsID, "--name", "eve"}, 1, "others hold too"},
		{[]string{"add", teamRef, id}, 2, "--name"},
		{[]string{"add", teamRef, id, "--name", "e\x1b[2Jve"}, 2, "--name"},
		{[]string{"add", teamRef, id, "--name", "eve", "--role", "admin"}, 2, "--role"},
		{[]string{"add", teamRef, id, "--name", "BOB"}, 1, "named bob already"},
		{[]string{"add", teamRef, bob.id(), "--name", "robert"}, 1, "already, as bob"},
		{[]string{"remove", teamRef, "eve"}, 1, "no member named eve"},
		{[]string{"remove", teamRef, "ann"}, 1, "no writer"},
		{[]string{"list", teamRef, "--trust", "list1abc"}, 2, "trust line"},
	} {
		ann.envofs(append([]string{"members"}, c.args...)...).exits(c.status).says(c.says).hides(key)
	}
	ann.envofs("ls").ok().says("v1-v2 ")

	bundle := ann.path("dev.envopack")
	before := readFile(t, bundle)
	eve.envofs("up", bundle).exits(1).says("not a member of acme/dev", "envofs id", "(ann)")
	eve.adds(eve, "eve", "writer", "--bundle", bundle).exits(1).says("not a member")
	bob.adds(eve, "eve", "reader", "--bundle", bundle).exits(1).says("bob is a reader", "(ann)")
	if len(mountsBelow(t, eve.Root)) > 0 || readFile(t, bundle) != before {
		t.Error("a refused command has mounted or changed something")
	}
	ann.adds(eve, "eve", "writer").ok()
	ann.removes("ann").exits(1).says("ask another writer (eve)")
	ann.envofs("pack", teamRef, "--bundle", bundle).ok()
	eve.removes("ann", "--bundle", bundle).ok().says("whose key ann may hold: bob\n")
}

func TestTeamMovesFromASharedKeyAndLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the passphrases are slow")
	}
	t.Parallel()
	r, first := startRegistry(newUser(t))
	shared := fixtureKeyText(t)
	// Ann has the shared key in envo's file, Bob under a passphrase, and CI in a variable.
	ann, ci := subscribe(first.with("ENVO_KEY=", "ENVOFS_AUTHOR=ann")), r.teammate()
	ann.write("~/.config/envo/master.key", shared)
	bob := r.teammate()
	bob.answering("keygen --passphrase --import", "New passphrase", "old\r", "The same again", "old\r").ok()
	bob = bob.with("ENVO_KEY=")

	ann.write("login.json", ann.issuer.LogIn("ann", time.Hour).File("codex"))
	ann.write("deploy/SKILL.md", "Deploy with care.\n")
	ann.packs("TOKEN=CANARY-token", "--skill", "deploy", "--auth", "codex=login.json", "--renewable").ok()
	ann.pushes().ok()
	ann.piping("OTHER=1").envofs("pack", "acme/other", "--from-env", "-").ok()
	ann.envofs("push", "acme/other").ok()
	ann.packs("MINE=CANARY-mine", "--mine").ok()
	ann.envofs("up", teamRef).ok()
	ann.sh(`echo 1 > .envo/control/renew`).ok()
	renewed := ann.onlyGrant()
	bob.with("ENVO_KEY="+shared).packs("UNPUSHED=CANARY-bob", "--keep-auth").ok()

	ann.detached("envofs keygen --rotate").ok().says("own.key", "envofs id")
	ann.envofs("up", teamRef).ok()
	bob.answering("keygen --rotate --passphrase", "Passphrase for the envofs key", "old\r", "New passphrase", "new\r", "The same again", "new\r").ok()
	bobsID := bob.answering("id", "Passphrase for the envofs key", "new\r").ok().Stdout
	bobsID = strings.TrimSpace(bobsID[strings.Index(bobsID, "envofs1"):])
	ci.envofs("keygen", "--output", "ci.key").ok()
	oldCI, ci := ci, ci.with("ENVO_KEY="+ci.read("ci.key"))
	ann.adds(oldCI, "forgetful", "reader").exits(1).says("others hold too", "keygen --rotate")
	ann.envofs("members", "add", teamRef, bobsID, "--name", "bob", "--role", "writer").ok()
	ann.adds(ci, "ci", "reader").ok()
	ann.pushes().ok()

	// Bob's work from before is merged, and signed.
	bob.answering("push "+teamRef, "Passphrase for the envofs key", "new\r").ok().says("merged")
	ci.gets(teamRef, "UNPUSHED").prints("CANARY-bob\n")
	oldCI.gets(teamRef, "TOKEN").exits(1).says("not a member")
	ann.envofs("rekey", teamRef).ok()
	ann.pushes().ok()
	ann.envofs("refresh").ok()
	ann.envofs("doctor").ok().says("signed by ann").hides("removed")
	ann.envofs("down").ok()
	ann.envofs("up", teamRef).ok()
	wantLogin(ann.user, codexLogin, renewed)
	ann.gets(teamRef, "MINE").prints("CANARY-mine\n")
	ann.envofs("log", teamRef).ok().says("acme/dev@1 ").hides("cannot open")

	// The other environment stays on the shared key, and its record of versions holds.
	ann.piping("OTHER=2").envofs("pack", "acme/other", "--from-env", "-").ok()
	ann.envofs("push", "acme/other").ok()
	oldCI.gets("acme/other", "OTHER").prints("2\n")
	ann.envofs("keygen", "--export", "--for", "acme/other").ok().prints(shared + "\n")
	ann.run("grep", "-rl", shared, ann.Home).prints(ann.path("~/.config/envo/master.key") + "\n")
}

func TestSharedKeyCanStayAMemberUntilEveryoneHasMoved(t *testing.T) {
	t.Parallel()
	r, ann := startRegistry(newUser(t))
	bob, late := r.teammate(), r.teammate()
	ann.packs("TOKEN=CANARY-token").ok()
	ann.pushes().ok()
	view := late.mount(teamRef)
	ann.adds(ann, "team", "writer").ok()
	ann.pushes().ok()
	view.envofs("refresh").ok().says("v2")

	bob.envofs("keygen", "--rotate", "--output", "bob.key").ok()
	bob = bob.with("ENVO_KEY=" + bob.read("bob.key"))
	bob.adds(bob, "bob", "writer").ok()
	bob.pushes().ok()
	bob.mount(teamRef).envofs("doctor").says("team is a key that you have replaced", "members remove acme/dev team")
	bob.removes("team", "--no-rotation").ok().hides("TOKEN")
	bob.pushes().ok()
	bob.wantMembers(teamRef, "bob")
	view.envofs("refresh").exits(1).says("team was removed", "(bob)")
}

func TestKeyInTheKeychainIsReplacedAndNeverByAPlaintextOne(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO_KEY=").withSessionBus()
	u.startKeyring()
	u.envofs("keygen", "--keychain").ok()
	u.packs("A=1").ok()
	first := u.id()
	old := u.line("keygen", "--export")
	u.with("DBUS_SESSION_BUS_ADDRESS=unix:path=/nonexistent", "ENVO_KEY="+old).detached("envofs keygen --rotate").exits(1)
	u.envofs("id").prints(first + "\n")
	for range 2 {
		u.envofs("keygen", "--rotate").ok().says("in the keychain")
	}
	u.envofs("id").ok().hides(first)
	u.gets(teamRef, "A").prints("1\n")
	u.run("grep", "-rq", "-e", old, "-e", u.line("keygen", "--export"), u.Home).exits(1)
}

func TestMountWithoutAPlaceForPinsHoldsToItsMembers(t *testing.T) {
	t.Parallel()
	slot := newBundleSlot(t) // a registry that knows nothing of envofs
	ann, stranger := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("stranger")
	ci := newUser(t).withOwnKey("ci").with("ENVO_REGISTRY="+slot.url, "XDG_STATE_HOME=/dev/null/state")
	for _, u := range []*user{ann, stranger} {
		u.packs("A=1").ok()
		u.adds(ci, "ci", "reader", "--bundle", "dev.envopack").ok()
	}
	slot.publish(t, ann.path("dev.envopack"))
	view := ci.mount(teamRef)
	view.envofs("doctor").ok().says("signed by ann", "cannot be recorded", "first that this machine sees")
	slot.publish(t, stranger.path("dev.envopack"))
	view.envofs("refresh").exits(1).says("members are not those")
	ann.envofs("rekey", teamRef, "--bundle", "dev.envopack").ok()
	slot.publish(t, ann.path("dev.envopack"))
	view.envofs("refresh").ok().says("v3")
}

func TestBundleInGitIsMergedAfterARemoval(t *testing.T) {
	t.Parallel()
	ann, bob, carol := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob"), newUser(t).withOwnKey("carol")
	ann.packs("A=1").ok()
	ann.adds(bob, "bob", "writer").ok()
	ann.adds(carol, "carol", "writer", "--bundle", "team.envopack").ok()
	for _, u := range []*user{bob, carol} {
		u.write("team.envopack", ann.read("team.envopack"))
		u.packs("CHANGED_BY="+u.id(), "--bundle", "team.envopack").ok()
	}
	ann.removes("bob", "--bundle", "team.envopack").ok()

	// Each side is taken in turn, as after a conflict.
	ann.write("team.envopack", bob.read("team.envopack"))
	ann.envofs("pack", teamRef, "--bundle", "team.envopack").exits(1).says("signed by bob", "`envofs rollback acme/dev@4 --bundle team.envopack`")
	ann.envofs("rollback", teamRef+"@4", "--bundle", "team.envopack").ok().says("left behind")
	ann.write("team.envopack", carol.read("team.envopack"))
	ann.envofs("pack", teamRef, "--bundle", "team.envopack").ok().says("for 2 members")
	carol.write("team.envopack", ann.read("team.envopack"))
	carol.gets("team.envopack", "CHANGED_BY").prints(carol.id() + "\n")
	bob.gets(ann.path("team.envopack"), "A").exits(1).says("bob was removed")
}

func TestRecordOfSeenVersionsPassesToANewKey(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("A=1", "--bundle", "dev.envopack").ok()
	old := u.read("dev.envopack")
	u.packs("A=2", "--bundle", "dev.envopack").ok()
	u.envofs("keygen", "--rotate", "--output", "new.key").ok()
	u = u.with("ENVO_KEY=" + u.read("new.key"))
	u.write("dev.envopack", old)
	refusal := u.gets("dev.envopack", "A").exits(1).says("older than the v2").Stderr
	u.sh(refusal[strings.Index(refusal, "rm -f"):strings.LastIndex(refusal, "`")]).ok()
	u.gets("dev.envopack", "A").prints("1\n")
}

func TestNewcomerWithoutAKeyFollowsTheHints(t *testing.T) {
	t.Parallel()
	bundle, key := fixture("bundles/fleet-agent.v1.envopack"), fixtureKeyText(t)
	careful, hasty := newUser(t).with("ENVO_KEY="), newUser(t).with("ENVO_KEY=")
	careful.envofs("up", bundle).exits(1).says("no key", "`envofs id`", "`envofs keygen --import --key-file -`")
	careful.piping(key).detached("envofs keygen --import --key-file -").ok()
	careful.gets(bundle, "OPENAI_API_KEY").prints(fleetKeyV1 + "\n")

	hasty.detached("envofs keygen").ok()
	hasty.packs("A=1").ok()
	hasty.envofs("up", bundle).exits(1).says("does not match", "`envofs id`")
	hasty.piping(key).detached("envofs keygen --import --key-file -").exits(1).says("--rotate")
	hasty.piping(key).detached("envofs keygen --import --key-file - --rotate").ok()
	hasty.gets(bundle, "OPENAI_API_KEY").prints(fleetKeyV1 + "\n")
	hasty.gets(teamRef, "A").prints("1\n")
}

func TestSkillCannotHoldAFormerKeyOrTheEnvironments(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.packs("A=1").ok()
	u.envofs("keygen", "--rotate", "--output", "new.key").ok()
	u = u.with("ENVO_KEY=" + u.read("new.key"))
	u.adds(u, "ann", "writer").ok()
	for _, key := range []string{fixtureKeyText(t), u.line("keygen", "--export", "--for", teamRef)} {
		u.write("deploy/SKILL.md", "The key is "+key)
		u.envofs("pack", teamRef, "--skill", "deploy").exits(1).says("holds the pack's key").hides(key)
	}
}

func TestAgentGetsNoCopyOfTheKeyFromKeygen(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, flag := range []string{"--import", "--rotate"} {
		u.underAgent("claude", "envofs keygen --output copy "+flag).exits(1).says("does not serve an agent")
	}
	u.run("find", u.Dir, u.Home, "-type", "f").prints("")
}

func TestSoakChangesOfMembersUnderLiveMounts(t *testing.T) {
	ann, reader := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("reader")
	bundle := ann.path("dev.envopack")
	ann.write("deploy/SKILL.md", strings.Repeat("Deploy with care.\n", 20_000))
	ann.packs("STRIPE_KEY=CANARY-0", "--skill", "deploy").ok()
	ann.adds(reader, "reader", "reader", "--bundle", bundle).ok()
	views := []*user{ann.mount(teamRef), reader.mount(bundle)}
	n := 0
	churn := func(rounds int) {
		for range rounds {
			n++
			ann.envofs("members", "add", teamRef, crypto.NewKey().Identity().String(), "--name", "guest").ok()
			ann.removes("guest").ok()
			ann.packs(fmt.Sprint("STRIPE_KEY=CANARY-", n), "--bundle", bundle).ok()
			for _, view := range views {
				view.sh(`echo 1 > .envo/control/refresh; wc -c < .envo/skills/deploy/SKILL.md; cat ` + stripeKey).prints(fmt.Sprint("360000\nCANARY-", n))
			}
		}
	}
	churn(2)
	before, processes := []usage{views[0].serverUsage(), views[1].serverUsage()}, len(backgroundBelow(ann.Root))
	churn(soakRounds(200))
	const slackKiB = 12 << 10
	for i, view := range views {
		eventually(t, "the server is back to its size", func() bool {
			view.envofs("refresh").ok() // the server collects garbage after each
			after := view.serverUsage()
			return (after.residentKiB < before[i].residentKiB+slackKiB || raceEnabled()) && after.descriptors <= before[i].descriptors
		})
	}
	if now := len(backgroundBelow(ann.Root)); now != processes {
		t.Errorf("%d processes have become %d", processes, now)
	}
}

func TestFixturesWithMembersOpen(t *testing.T) {
	t.Parallel()
	const token = "fake-CANARY-team-token\n"
	ci := newUser(t).with("ENVO_KEY=" + readFile(t, fixture("members/ci.key")))
	ci.gets(fixture("members/v2"), "TOKEN").prints(token)
	ci.sh(`mkdir -p ~/.config/envofs ~/.local/share/envofs ~/.local/state/envofs
		cp -R "$FIXTURES/members/former" ~/.config/envofs
		cp -R "$FIXTURES/members/store" ~/.local/share/envofs/packs
		cp -R "$FIXTURES/members/pins" ~/.local/state/envofs`).ok()
	for _, source := range []string{"acme/team", fixture("members/team.envopack")} {
		view := ci.mount(source)
		view.run("cat", ".envo/skills/deploy/SKILL.md").prints("Deploy with care.\n")
		view.envofs("doctor").ok().says("signed by ann", "bob was removed", "since: TOKEN\n").hides("first that", "lacks")
	}
	ci.envofs("log", "acme/team").ok().says("acme/team@2 ", "removed  member bob").hides("cannot open")
	ci.gets(fixture("bundles/fleet-agent.v1.envopack"), "OPENAI_API_KEY").prints(fleetKeyV1 + "\n") // by the former key
}

func TestRemovalNamesTheOtherEnvironmentsThatItConcerns(t *testing.T) {
	t.Parallel()
	ann, bob := newUser(t).withOwnKey("ann"), newUser(t).withOwnKey("bob")
	ann.packs("TOKEN=CANARY-token\nONLY_HERE=CANARY-here\nPORT=8080").ok()
	ann.adds(bob, "bob", "reader").ok()
	ann.envofs("pack", "acme/prod", "--from", teamRef, "--only", "TOKEN,PORT").ok()
	ann.envofs("pack", "acme/test", "--from", teamRef, "--only", "PORT").ok()
	ann.envofs("pack", "acme/docs", "--from", teamRef).ok()
	ann.envofs("members", "add", "acme/docs", bob.id(), "--name", "robert").ok()
	ann.removes("bob").ok().says("acme/prod has values that bob could read here, so rotate them there too: TOKEN\n",
		"`envofs members remove acme/docs robert`").hides("acme/test")
}

func TestPushOfAFileSaysThatItTakesItsMembersOnTrust(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.ann.packs("A=1", "--bundle", "dev.envopack").ok()
	tm.bob.envofs("push", tm.ann.path("dev.envopack")).ok().says("takes them on trust")
}

func TestWriterWithAnEmptyStoreIsToldHowToMendARemovedWritersBundle(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.bob.packs("A=1", "--bundle", "dev.envopack").ok()
	tm.ann.removes("bob", "--bundle", "dev.envopack").ok()
	carol := tm.carol.alone()
	carol.gets(tm.ann.path("dev.envopack"), "PORT").ok()
	carol.write("dev.envopack", tm.bob.read("dev.envopack"))
	carol.packs("B=1", "--bundle", "dev.envopack").exits(1).says("not a writer", "git checkout COMMIT -- dev.envopack")
	carol.write("dev.envopack", tm.ann.read("dev.envopack"))
	carol.packs("B=1", "--bundle", "dev.envopack").ok()
}
