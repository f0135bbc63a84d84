package integration

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

const (
	devToken  = "dev-CANARY-52e8a1c07f"
	prodToken = "prod-CANARY-9b3d64e1a0"
)

// newProjectUser returns a user in a repository, who has packed acme/dev and acme/prod.
func newProjectUser(t *testing.T) *user {
	t.Helper()
	u := newUser(t).inRepository()
	u.piping("TOKEN="+devToken+"\n").envofs("pack", "acme/dev", "--from-env", "-").ok()
	u.piping("TOKEN="+prodToken+"\n").envofs("pack", "acme/prod", "--from-env", "-", "--harness", "pi").ok()
	return u
}

// token returns what a command that names no SOURCE gets.
func (u *user) token() result {
	u.t.Helper()
	return u.detached("envofs run -- printenv TOKEN")
}

func TestInACloneCommandsNeedNoArgument(t *testing.T) {
	t.Parallel()
	r, lead := startRegistry(newUser(t).inRepository())
	lead.envofs("init", "acme/dev", "--harness", "claude,pi", "--require", "TOKEN").ok().says("claude-code, pi", r.URL)
	lead.piping("TOKEN="+devToken+"\n").envofs("pack", "--from-env", "-").ok().says("packed acme/dev v1")
	lead.sh(`envofs push; git add -A; git commit -qm project`).ok().says("pushed acme/dev v1")

	colleague := newUser(t).with("ENVO_TOKEN=" + r.Token)
	colleague.run("git", "clone", "-q", lead.Dir, ".").ok()
	colleague.envofs("allow").ok().says("acme/dev", r.URL)
	below := colleague.in("src/deep")
	below.token().ok().prints(devToken + "\n")
	below.asAgent([]string{"envofs", "run", "--agent", "--"}, `echo "[$TOKEN]"; bash -c 'echo $TOKEN'`).ok().prints("[]\n<envofs:TOKEN>\n")
	below.envofs("up").ok().says("acme/dev v1 is up in " + colleague.Dir + ",")
	if got := colleague.status().Harnesses; len(got) != 2 || got[0] != "claude-code" {
		t.Errorf("the harnesses are %v", got)
	}
	below.sh(`echo second | envofs pack --set TOKEN; envofs push; envofs up; envofs log; envofs inspect; envofs whoami; envofs scan`).
		ok().says("acme/dev v2 is up", "acme/dev@2", "author")
	below.sh(`envofs rollback @1 --old-secrets; envofs push acme/dev; envofs refresh`).ok()
	below.with("ENVO_KEY=").token().ok().prints(devToken + "\n")
	colleague.run("git", "status", "--porcelain").prints("")
}

func TestUnapprovedProjectGetsNoValueAndNoToken(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusNotFound)
	}))
	defer elsewhere.Close()
	u := newProjectUser(t)
	for _, file := range []string{`source = "acme/prod"`, "source = 'acme/prod'\nregistry = '" + elsewhere.URL + "'"} {
		u.write("envofs.toml", file)
		for _, command := range []string{
			"up", "run -- env", "run --agent -- env", "run --attach -- env", "inspect", "scan", "log", "push", "whoami", "pack --set HOME", "rollback @1", "prune --all --force",
		} {
			u.with("ENVO_TOKEN=envo_CANARY-token").detached("envofs "+command).exits(1).says("not approved yet", "acme/prod", "envofs allow").hides("CANARY")
		}
	}
	u.detached("envofs run acme/dev -- printenv TOKEN").ok().prints(devToken + "\n")
	u.with("CLAUDECODE=1").envofs("allow").exits(1).says("an agent cannot")
	u.with("CLAUDECODE=1").answering("run -- env").exits(1).says("not approved yet")
	u.answering("run -- env", "(y/N)", "\n").exits(1).says(elsewhere.URL).hides("CANARY")
	if calls.Load() != 0 {
		t.Fatal("the registry was called")
	}
	u.answering("run -- env", "(y/N)", "y\n").exits(1)
	if calls.Load() == 0 {
		t.Error("the approved registry was not called")
	}
}

func TestApprovalHoldsForOneContentInOneRepository(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.sh(`envofs init acme/dev; git add -A; git commit -qm project; git worktree add -q ../tree; git clone -q . ../clone`).ok()
	u.in("../tree").token().ok().prints(devToken + "\n")
	u.in("../clone").token().exits(1).says("not approved yet")
	u.sh(`mkdir -p vendor/lib ../archive; cp envofs.toml vendor/lib; cp envofs.toml ../tree/.git ../archive`).ok()
	u.in("vendor/lib").token().exits(1).says("not approved yet")
	u.in("../archive").token().exits(1).says("not approved yet")

	u.write("envofs.toml", `source = "acme/prod"`)
	u.token().exits(1).says("has changed since it was approved")
	u.run("git", "checkout", "-q", "envofs.toml").ok()
	u.token().ok().prints(devToken + "\n")

	// A later commit cannot give the name another meaning.
	u.sh(`mkdir acme; ln -s ~/.local/share/envofs/packs/acme/prod acme/dev`).ok()
	u.token().ok().prints(devToken + "\n")
	u.envofs("allow", "--revoke").ok()
	u.in("../tree").token().exits(1).says("not approved yet")
}

func TestAgentMayWriteAProjectFileButNotApproveIt(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.with("CLAUDECODE=1").envofs("init", "acme/prod").exits(1).says("an agent cannot approve")
	u.token().exits(1).says("not approved yet")
	u.envofs("init", "acme/dev").exits(1).says("exists already")
	u.run("grep", "-q", "acme/prod", "envofs.toml").ok()
}

func TestProjectWhoseSourceIsABundleInGit(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.envofs("init", "team.envopack").ok()
	u.envofs("up").exits(1).says("does not exist", "--bundle")
	u.envofs("pack", "acme/dev", "--bundle", "team.envopack").ok()
	u.sh(`git add -A; git commit -qm project`).ok()

	colleague := newUser(t)
	colleague.sh(`git clone -q $1 .; envofs allow`, u.Dir).ok()
	colleague.in("src").piping("new").envofs("pack", "--set", "MORE").ok().says("acme/dev v3", colleague.path("team.envopack"))
	colleague.detached(`envofs run -- printenv TOKEN MORE`).ok().prints(devToken + "\nnew\n")
	colleague.sh(`echo newer | envofs pack acme/dev --set MORE; echo other | envofs pack acme/other --set MORE`).ok()
	colleague.detached(`envofs run -- printenv MORE`).ok().prints("newer\n")

	u.sh(`ln -sf ~/.local/share/envofs/packs/acme/prod team.envopack`).ok()
	u.token().exits(1).says("has changed since it was approved")
}

func TestProjectsRequirementsReachTheDoctorAndRun(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.envofs("init", "acme/dev", "--require", "TOKEN,STRIPE_KEY").ok()
	u.token().exits(1).says("lacks the required STRIPE_KEY")
	u.envofs("up").exits(3).says("the required key STRIPE_KEY is missing")
	u.write("envofs.toml", `source = "acme/dev"`)
	u.sh(`envofs allow; envofs up`).ok()
	u.token().ok()
}

func TestNearestOfAMountAndAProjectWins(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.envofs("up", "acme/prod").ok()
	inner := u.in("inner")
	inner.token().ok().prints(prodToken + "\n")
	inner.envofs("init", "acme/dev").ok()
	inner.token().ok().prints(devToken + "\n")
	inner.envofs("up").ok().says("acme/dev v1 is up in " + inner.Dir)
	u.envofs("run", "", "--", "true").exits(2).says("empty")
}

func TestSwitchReplacesTheEnvironmentOfALiveWorkdir(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	before := u.sh(`envofs init acme/dev >/dev/null; ls -A`).ok().Stdout
	u.envofs("up").ok()
	server := u.status().ID
	u.envofs("up", "acme/prod").exits(1).says("already has acme/dev v1", "envofs up acme/prod --switch")
	u.envofs("up", "acme/absent", "--switch").exits(1).says("acme/dev v1 stays mounted")
	u.with("ENVO_KEY=").detached("envofs up acme/prod --switch").exits(1).says("no key")
	u.asAgent([]string{"envofs", "run", "acme/dev", "--agent", "--"}, `envofs up acme/prod --switch --key-file "$FIXTURES/test.key"`).exits(1).says("is using")
	u.token().ok().prints(devToken + "\n")

	u.envofs("up", "acme/prod", "--switch").ok().says("acme/prod v1 is up")
	u.token().ok().prints(prodToken + "\n")
	u.sh(`ls .env.d; test -d .pi`).ok().prints("prod.local\n")
	u.envofs("up").ok().says("acme/prod v1 is up")
	u.envofs("up", "--switch").ok().says("acme/dev v1 is up")
	if u.status().ID != server {
		t.Error("another server took over, which a container's bind would not follow")
	}

	u.write("envofs.toml", `source = "acme/prod"`)
	u.sh(`envofs allow; envofs up`).exits(1).says("--switch")
	u.sh(`envofs down >/dev/null; ls -A`).ok().prints(before)
}

func TestInheritedVariableWinsOnlyWithKeepAndNeverLosesSilently(t *testing.T) {
	t.Parallel()
	const test = "postgres://test:test@localhost/test"
	u := newUser(t)
	u.packs("DATABASE_URL=postgres://shop:" + prodToken + "@db/shop\nPORT=80\n").ok()
	if r := u.envofs("run", teamRef, "--env", "DATABASE_URL="+test, "--", "printenv", "DATABASE_URL").ok().prints(test + "\n"); r.Stderr != "" {
		r.fail("want no message")
	}
	u.envofs("run", teamRef, "--env", "A=postgres://shop:"+prodToken+"@db/shop", "--", "true").exits(1).says("holds the value of DATABASE_URL").hides("CANARY")

	u = u.with("DATABASE_URL="+test, "PORT=80")
	u.envofs("run", teamRef, "--", "true").ok().says("inherited one of DATABASE_URL; `--keep DATABASE_URL`").hides("PORT")
	u.envofs("run", teamRef, "--keep", "DATABASE_URL", "--", "printenv", "DATABASE_URL").ok().prints(test + "\n").hides("inherited")
	u.envofs("run", teamRef, "--keep", "DATABASE", "--", "true").exits(1).says("not a variable of the pack")
}

func TestKeepHoldsForEachOfAnAgentsCommands(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(_ *testing.T, u *user, start way) {
		u.with("TOKEN=my-own-CANARY-77").asAgent(start(u, "--keep", "TOKEN,OTHER"), `
			bash -c 'echo ${#TOKEN} ${#OTHER} $TOKEN; envofs run -c "echo \${#TOKEN}"'
			unset TOKEN; bash -c 'echo "[$TOKEN]"'`).ok().prints("16 23 <envofs:TOKEN>\n16\n[]\n")
	})
}

func TestDoctorSeesAnEnvFileThatIsLinkedOrLeftInPlaintext(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".env", "TOKEN="+devToken+"\nPORT=80\n")
	u.write(".env.local", "TOKEN=a-placeholder\nPORT=80\n")
	u.envofs("pack", teamRef, "--from-env", ".env").ok()
	u.envofs("up", teamRef).ok().says(".env holds TOKEN in plaintext").hides(".env.local", "CANARY")
	for _, target := range []string{".env.d/dev.local", u.path(".envo/secrets/env")} {
		u.run("ln", "-sf", target, ".env").ok()
		u.asAgent([]string{"envofs", "run", "--agent", "--"}, `bash -c 'cat .env'`).exits(1)
		u.envofs("doctor").ok().says(".env is a link into the view", "if it followed the linked env file, delete the link").hides("in plaintext,")
	}
}

func TestInitWritesTheTrustLineThatACloneIsHeldTo(t *testing.T) {
	t.Parallel()
	lead, colleague := newUser(t).withOwnKey("lead"), newUser(t).withOwnKey("colleague")
	lead.packs("TOKEN="+devToken, "--bundle", "team.envopack").ok()
	lead.envofs("init", "team.envopack").ok().hides("trust")
	lead.envofs("members", "add", colleague.id(), "--name", "colleague").ok().says("`envofs init`")
	lead.envofs("init").ok().says("trust")
	lead.envofs("init", "--harness", "pi").exits(1).says("exists already")
	lead.envofs("members", "add", newUser(t).withOwnKey("leaver").id(), "--name", "leaver", "--role", "writer").ok()
	lead.envofs("init").ok()
	before := lead.read("envofs.toml")
	lead.envofs("members", "remove", "leaver").ok().says("`envofs init`")
	lead.envofs("init").ok()
	if after := lead.read("envofs.toml"); after == before || len(after) != len(before) {
		t.Errorf("the file was\n%sand is\n%s", before, after)
	}
	lead.token().ok()
	lead.in("other").envofs("init", teamRef).ok().says("trust")

	// Anyone who knows an identity can make a well-signed pack that opens for it.
	stranger := newUser(t).withOwnKey("stranger")
	stranger.packs("TOKEN=forged").ok()
	stranger.adds(colleague, "colleague", "reader", "--bundle", "team.envopack").ok()
	colleague.sh(`cp $1/envofs.toml $2/team.envopack .; envofs allow`, lead.Dir, stranger.Dir).ok()
	colleague.token().exits(1).says("trust line")
	colleague.envofs("run", "team.envopack", "--", "true").exits(1).says("trust line")
	colleague.run("cp", lead.path("team.envopack"), ".").ok()
	colleague.token().ok().prints(devToken + "\n")
}

func TestCommandsSayWhenRunWouldGiveSomethingElse(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.sh(`envofs init acme/dev; envofs up`).ok()
	u.piping("second").envofs("pack", "--set", "TOKEN").ok().says("acme/dev v1 stays up here", "envofs refresh")
	u.envofs("get", "TOKEN").ok().hides("is up here")

	u.envofs("up", "acme/prod", "--switch").ok()
	const note = "using the project's acme/dev, although acme/prod is up here"
	u.envofs("get", "TOKEN").ok().prints("second").says(note)
	u.envofs("export", "--format", "json").ok().says(note)
	u.piping("third").envofs("pack", "--set", "TOKEN").ok().says(note).hides("stays up")
	u.envofs("get", "acme/dev", "TOKEN").ok().hides(note)

	inner := u.in("inner")
	inner.envofs("init", "acme/dev").ok()
	inner.envofs("get", "TOKEN").ok().hides(note)
}

func TestInitAndTheDoctorSayWhatIsLeftToDoInAProject(t *testing.T) {
	t.Parallel()
	u := newProjectUser(t)
	u.envofs("doctor").hides("envofs up")
	u.envofs("init", "acme/dev").ok()
	u.envofs("init", "team.envopack").exits(1).says(`put source = "team.envopack" in it`)
	u.envofs("doctor").says("the project's environment is checked only after `envofs up`")
}
