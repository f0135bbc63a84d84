package integration

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/internal/view"
)

// noticeSkill brings the context to agents that have no rules folder.
var noticeSkill = path.Base(view.NoticeSkill)

func skillRelease(version int, skills ...string) release {
	r := release{Version: version, Harness: "claude-code", Vars: map[string]string{"TOKEN": "CANARY-value"}, Files: map[string]string{}}
	for _, name := range skills {
		r.Files[name+"/SKILL.md"] = "CANARY-skill " + name
	}
	return r
}

// inRepository makes Dir a git repository with one commit of whatever is there.
func (u *user) inRepository() *user {
	u.t.Helper()
	testenv.Program(u.t, "git")
	u.sh(`git init -q; echo text > README; git add -A; git commit -qm first`).ok()
	return u
}

// snapshot lists every path below dirs with its type, mode and content.
func (u *user) snapshot(dirs ...string) string {
	u.t.Helper()
	return u.sh(`find "$@" \( -type f -exec cksum {} + \) , -printf '%p %y %m %l\n' | LC_ALL=C sort`, dirs...).ok().Stdout
}

func (u *user) wantSnapshot(before string, dirs ...string) {
	u.t.Helper()
	if after := u.snapshot(dirs...); after != before {
		u.write(u.Root+"/before", before)
		u.t.Fatalf("not as it was found:\n%s", u.piping(after).run("diff", u.Root+"/before", "-").Stdout)
	}
}

func TestUpAddsToARepositoryAndDownRestoresIt(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		u.write("CLAUDE.md", "mine")
		u.write(".claude/settings.json", "{}")
		u.write(".claude/skills/mine/SKILL.md", "mine")
		u.inRepository().run("git", "status").ok()
		before := u.snapshot(".")

		u.envofs("up", u.publish(skillRelease(1, "deploy"))).ok().says("acme/dev v1 is up in " + u.Dir)
		u.sh(`find . -path ./.envo -prune -o -type l -printf '%P -> %l\n' | LC_ALL=C sort`).prints(
			".claude/rules/envo.md -> ../../.envo/ENVIRONMENT.md\n" +
				".claude/skills/deploy -> ../../.envo/skills/deploy\n" +
				".env.d/dev.local -> ../.envo/secrets/env\n")
		u.sh(`cat CLAUDE.md .claude/skills/*/SKILL.md .env.d/dev.local; git --no-optional-locks status --porcelain`).
			prints("mineCANARY-skill deploymineTOKEN=CANARY-value\n")

		u.in(".claude/skills/deploy").envofs("down").ok() // from inside the mount
		u.wantSnapshot(before, ".")
		u.sh(`find ~ -type f -size +0 ! -path "*/seen/*"`).prints("")
	})
}

func TestUpTwiceRepairsLinksAndRefusesAnotherSource(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	source := u.publish(skillRelease(1, "deploy"))
	u.envofs("up", source).ok()
	pid := u.status().PID

	u.sh(`rm -r .claude; : > .git/info/exclude`).ok()
	u.envofs("doctor").exits(3).says("links that are missing: .claude/skills/deploy, .claude/rules/envo.md", "envofs up "+source)
	u.with("ENVO_KEY=").envofs("up", source).ok()
	u.run("git", "status", "--porcelain").prints("")
	if u.status().PID != pid {
		t.Error("the second up started another server")
	}
	u.run("cat", ".claude/skills/deploy/SKILL.md").says("deploy")

	u.envofs("up", fixture(fleetV1)).exits(1).says("already has acme/dev v1, from "+source, "envofs down")
	u.envofs("up", source, "--allow-uid", "7").exits(1).says("with other --allow-uid flags", "envofs down")
	u.publish(skillRelease(2, "deploy"))
	u.envofs("up", source, "--harness", "pi").ok().says("acme/dev v2")
	u.sh(`test -d .pi/skills/deploy; test -d .claude/skills/deploy; envofs status .`).ok().says("claude-code, pi")
}

func TestRacingUpsShareOneMount(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	before := u.snapshot(".")
	u.sh(`for i in {1..8}; do envofs up $1 & ups+=($!); done; for pid in ${ups[@]}; do wait $pid; done`, u.publish(skillRelease(1, "a"))).ok()
	if mounts := mountsBelow(t, u.Root); len(mounts) != 1 {
		t.Errorf("mounts: %v", mounts)
	}
	u.envofs("down").ok()
	u.wantSnapshot(before, ".")
}

func TestRefreshAddsAndRemovesLinks(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.envofs("up", u.publish(skillRelease(1, "stays", "goes"))).ok()
	u.publish(skillRelease(2, "stays", "comes"))
	u.sh(`echo 1 > .envo/control/refresh; ls .claude/skills; git status --porcelain; grep -c /goes .git/info/exclude`).prints("comes\nstays\n0\n")
	u.publish(skillRelease(3))
	u.sh(`envofs refresh; test ! -e .claude/skills`).ok()
}

func TestUsersFilesWinAndTheClashIsReported(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("AGENTS.md", "my context")
	u.write(".agents/skills/deploy/SKILL.md", "my skill")
	u.sh(`ln -s nowhere .agents/skills/dangling; touch .pi`).ok()
	before := u.snapshot(".")
	u.envofs("up", u.publish(skillRelease(1, "deploy", "dangling", "free")), "--harness", "codex,pi").ok().
		says(".agents/skills/dangling, .agents/skills/deploy", ".pi/skills/free")
	u.run("cat", "AGENTS.md", ".agents/skills/deploy/SKILL.md").prints("my contextmy skill")
	u.run("cat", ".agents/skills/"+noticeSkill+"/SKILL.md").says("name: envofs-environment", "`TOKEN`")
	u.envofs("down").ok()
	u.wantSnapshot(before, ".")
}

func TestDownKeepsWhatTheUserMadeMeanwhile(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.envofs("up", u.publish(skillRelease(1, "a", "b"))).ok()
	u.sh(`rm .claude/rules/envo.md; echo mine > .claude/rules/envo.md; ln -sfn ../../README .claude/skills/a; echo mine >> .git/info/exclude`).ok()
	u.envofs("down").ok()
	u.sh(`cat .claude/rules/envo.md .claude/skills/a; ls -A . .claude/skills; tail -n1 .git/info/exclude; grep -c envo .git/info/exclude`).
		prints("mine\ntext\n.:\n.claude\n.git\nREADME\n\n.claude/skills:\na\nmine\n0\n")
}

func TestLinksResolveThroughTheUsersSymlinks(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.sh(`mkdir -p ~/dotfiles/claude config/deep/skills .agents; git init -q ~/dotfiles
		ln -s ~/dotfiles/claude .claude; ln -s ../config/deep/skills .agents/skills; ln -s .agents .pi; git add -A; git commit -qm links`).ok()
	before := u.snapshot(".", u.path("~/dotfiles"))
	u.envofs("up", u.publish(skillRelease(1, "s")), "--harness", "claude,codex,pi,hermes").ok().hides("warn")
	u.sh(`cat {.claude,.agents,.pi,~/.hermes}/skills/s/SKILL.md`).prints(strings.Repeat("CANARY-skill s", 4))
	u.sh(`export GIT_OPTIONAL_LOCKS=0; git status --porcelain; git -C ~/dotfiles status --porcelain`).prints("")
	u.envofs("down").ok()
	u.wantSnapshot(before, ".", u.path("~/dotfiles"))
	u.run("test", "!", "-e", u.path("~/.hermes")).ok()
}

func TestNoContentReachesGit(t *testing.T) {
	t.Parallel()
	main := newUser(t).inRepository()
	main.sh(`git worktree add -q ../linked; mkdir 'sub [1]*'; touch 'sub [1]*/f'; git add -A; git commit -qm sub`).ok()
	source := main.publish(skillRelease(1, "deploy", "odd *[name] "))
	exclude := main.read(".git/info/exclude")
	workdirs := []*user{main.in("../linked"), main.in("sub [1]*"), main}
	for _, u := range workdirs {
		u.envofs("up", source).ok()
		u.sh(`git add -A .; git diff --cached --name-only --relative; git reset -q`).ok().prints("")
		u.sh(`git stash -a`).ok()
		u.sh(`git cat-file --batch-all-objects --batch`).ok().hides("CANARY", "# Environment")
		u.envofs("doctor").exits(3).says("links that are missing")
		u.envofs("up", source).ok()
		u.sh(`cat .claude/skills/deploy/SKILL.md .claude/rules/envo.md`).ok()
	}
	for _, u := range workdirs {
		u.run("git", "status", "--porcelain").prints("") // the blocks of the others stay
		u.envofs("down").ok()
	}
	main.run("cat", ".git/info/exclude").prints(exclude)
}

func TestGitWorksWhereGitignoreTakesBackOurPatterns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".gitignore", "*\n!*/\n!README\n!*.md\n")
	u.inRepository().envofs("up", u.publish(skillRelease(1, "deploy"))).ok()
	u.sh(`git add -A; git status; git stash -u; git cat-file --batch-all-objects --batch`).ok().hides("CANARY", "# Environment")
}

func TestGitCleanLeavesThePackIntact(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	source := u.publish(skillRelease(1, "deploy"))
	u.envofs("up", source).ok()
	for _, force := range []string{"-fdx", "-ffdx"} {
		if clean := u.run("git", "clean", force); force == "-fdx" {
			clean.ok()
		}
		u.run("cat", ".envo/skills/deploy/SKILL.md").ok()
		u.envofs("doctor").exits(3).says(".claude/skills/deploy, .claude/rules/envo.md, .env.d/dev.local")
		u.envofs("up", source).ok()
	}
}

// A build context is an archive of the directory, with symlinks as they are.
func TestNoSecretOrSkillEntersABuildContext(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.envofs("up", u.publish(skillRelease(1, "deploy"))).ok()
	u.sh(`tar cf - .`).ok().says("skills/deploy").hides("CANARY")
	needRealRoot(t)
	testenv.Program(t, "podman")
	u.write("mine", "CANARY-mine")
	u.write("Dockerfile", "FROM scratch\nCOPY . /app\n")
	u.sh(`podman --root $1/storage --runroot $1/run --tmpdir $1/tmp --storage-driver vfs --cgroup-manager cgroupfs --events-backend none \
		build --network none --pull=never . >&2; grep -rhao 'CANARY-[a-z]*' $1/storage | sort -u`, u.Root).ok().prints("CANARY-mine\n")
}

func TestUpInAnAuthorsProject(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	u.write(".envo/state.json", "{}")
	u.write(".env.d/dev.local", "LEFT=by envo up")
	key := fixtureKey(t)
	must(t, skillRelease(1, "deploy").build(t, key).WriteDir(u.path(".envo/packs/dev/v1")))
	u.envofs("up", ".envo/packs/dev").ok().says(".env.d/dev.local is not ours", "plaintext on disk").hides("state.json")
	u.sh(`echo '[]' > .envo/state.json; ls -A .envo | xargs; git status --porcelain -uall | grep -v packs/`).
		says("control doctor doctor.json", "live packs schema.json skills state.json\n?? .env.d/dev.local\n?? .envo/state.json\n").hides("ignore", "secrets")
	u.run("cat", ".claude/rules/envo.md", ".claude/skills/deploy/SKILL.md").ok().says("`.envo/live/doctor`", "CANARY-skill")

	must(t, skillRelease(2, "deploy").build(t, key).WriteDir(u.path(".envo/packs/dev/v2")))
	u.sh(`echo 1 > .envo/control/refresh; cat .envo/doctor`).ok().says("acme/dev v2")
	u.in(".envo/packs").envofs("down").ok()
	u.sh(`ls -A .envo; cat .env.d/dev.local`).prints("packs\nstate.json\nLEFT=by envo up")
}

func TestEnvoPacksWhileWeAreUp(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("ENVO=" + testenv.Envo(t))
	u.sh(`$ENVO environment create dev; $ENVO secrets set A --value one; $ENVO pack; envofs up .envo/packs/dev
		$ENVO secrets set A --value two; $ENVO pack; envofs refresh`).ok()
	u.run("cat", ".envo/live/secrets/keys/A").prints("two")
}

func TestEnvoDoctorAcceptsTheView(t *testing.T) {
	t.Parallel()
	envo := testenv.Envo(t)
	u := newUser(t).with("OPENROUTER_API_KEY=made-up-key", "A=value")
	u.envofs("pack", "acme/dev", "--set", "A", "--require", "A", "--auth", "openrouter").ok()
	u.mount("acme/dev").run(envo, "doctor").ok().says("1 required key(s) present", "1 provider credential(s) in place")
	u.envofs("up", "acme/dev").ok()
	u.run(envo, "doctor").ok()
}

func TestWorkdirIsRestoredHoweverTheServerEnds(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		source, before := u.publish(skillRelease(1, "a")), u.inRepository().snapshot(".")
		for _, end := range []string{`kill $1`, `kill -9 $1`, `fusermount3 -uz .envo`} {
			u.envofs("up", source).ok()
			u.sh(end, fmt.Sprint(u.status().PID)).ok()
			eventually(t, "the server and janitor are gone", func() bool { return len(backgroundBelow(u.Root)) == 0 })
			u.wantSnapshot(before, ".")
		}
		for _, reboot := range []string{`true`, `fusermount3 -uz .envo`} {
			for _, again := range []string{`true`, `envofs up $1; cat .claude/skills/a/SKILL.md`} {
				u.envofs("up", source).ok()
				u.crash(true)
				u.sh(reboot).ok()
				u.envofs("status").ok().says(u.Dir + " ")
				u.envofs("doctor").exits(3).says("is gone")
				u.sh(again+`; cd .claude; envofs down`, source).ok()
				u.wantSnapshot(before, ".")
			}
		}
	})
}

func TestWorkdirCanBeRenamedWhileItIsUp(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	before := u.in("old").inRepository().snapshot(".")
	u.envofs("up", u.publish(skillRelease(1, "a")), "--dir", "old").ok()
	u.run("mv", "old", "new").ok()
	renamed := u.in("new")
	u.publish(skillRelease(2, "b"))
	renamed.sh(`envofs refresh; envofs doctor; cat .claude/skills/b/SKILL.md; envofs down`).ok()
	renamed.wantSnapshot(before, ".")
}

func TestUpThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t).inRepository()
	source := u.publish(skillRelease(1, "a"))
	before := u.snapshot(".")
	u.with("ENVO_KEY="+strings.Repeat("0", 64)).envofs("up", source).exits(1).says("does not match")
	u.with("XDG_STATE_HOME=/dev/null/state").envofs("up", source).exits(1).says("journal", "XDG_STATE_HOME")
	u.envofs("up", source, "--dir", "nowhere").exits(1).says("nowhere: file does not exist")
	u.wantSnapshot(before, ".")
	u.sh(`touch .envo; envofs up $1`, source).exits(1).says("where a directory must be")
	u.sh(`rm .envo; mkdir -p .envo/live/mine; envofs up $1`, source).exits(1).says("which a mount would hide")
}
