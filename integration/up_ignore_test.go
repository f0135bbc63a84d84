package integration

import "testing"

// sharesSkills is the .gitignore of a team that commits its own skills and rules.
const sharesSkills = ".claude/*\n!.claude/skills/\n!.claude/skills/**\n!.claude/rules/\n!.claude/rules/*.md\n"

const wouldCommit = `git --no-optional-locks status --porcelain -uall`

func newTeamMember(t *testing.T) *user {
	u := newUser(t).apart()
	u.write(".gitignore", sharesSkills)
	u.write(".claude/skills/mine/SKILL.md", "mine")
	return u.inRepository()
}

func TestGitSeesNoLinkWhereTheProjectCommitsItsOwnSkills(t *testing.T) {
	t.Parallel()
	u := newTeamMember(t)
	before := u.snapshot(".")
	source := u.publish(skillRelease(1, "goes", "odd *[name] "))
	u.envofs("up", source).ok().hides("warn")
	u.sh(wouldCommit + `; git add -A --dry-run; ls -A .env.d`).ok().prints("dev.local\n")
	u.sh(`touch .claude/rules/new.md; ` + wouldCommit + `; rm .claude/rules/new.md`).ok().prints("?? .claude/rules/new.md\n")

	u.publish(skillRelease(2, "comes"))
	u.sh(`envofs refresh >&2; ` + wouldCommit).ok().prints("")
	u.run("cat", ".claude/skills/.gitignore").says("/comes").hides("/goes")
	for _, loss := range []string{`rm .claude/skills/.gitignore`, `git clean -fdxq`} {
		u.sh(loss+`; envofs up $1 >&2; `+wouldCommit, source).ok().prints("")
	}
	u.publish(skillRelease(3))
	u.sh(`envofs refresh >&2; ls -A .claude/skills`).ok().prints("mine\n")
	u.envofs("down").ok()
	u.wantSnapshot(before, ".")
}

func TestOurGitignoreGoesHoweverTheWorkdirEndsAndLeavesTheUsersLines(t *testing.T) {
	t.Parallel()
	for mishap, befall := range map[string]func(*user){
		"none":       func(*user) {},
		"crash":      func(u *user) { u.crash(true) },
		"no journal": func(u *user) { u.crash(true); u.run("rm", "-r", u.Root+"/state").ok() },
		"no journal and no links": func(u *user) {
			u.crash(true)
			u.run("rm", "-r", u.Root+"/state", ".claude/rules/envo.md", ".claude/skills/s").ok()
		},
	} {
		t.Run(mishap, func(t *testing.T) {
			u := newTeamMember(t)
			u.envofs("up", u.publish(skillRelease(1, "s"))).ok()
			u.sh(`echo '*.log' >> .claude/skills/.gitignore; envofs refresh >&2; ` + wouldCommit).ok().prints("")
			befall(u)
			u.envofs("down").ok()
			u.sh(`ls -A .claude; cat .claude/skills/.gitignore; ` + wouldCommit).prints("skills\n*.log\n?? .claude/skills/.gitignore\n")
		})
	}
}

func TestGitignoreThatACheckoutPutsInPlaceOfOursStays(t *testing.T) {
	t.Parallel()
	u := newTeamMember(t)
	u.sh(`git checkout -qb other; touch .claude/skills/.gitignore; git add -A; git commit -qm empty; git checkout -q -`).ok()
	u.envofs("up", u.publish(skillRelease(1, "s"))).ok()
	u.sh(`git checkout -q other; envofs down >&2; ` + wouldCommit).ok().prints("")
}

func TestWorkdirsShareAGitignoreWhereTheirLinksShareADirectory(t *testing.T) {
	t.Parallel()
	u := newTeamMember(t)
	u.sh(`mkdir sub; ln -s ../.claude sub/.claude; git add -A; git commit -qm sub`).ok()
	before := u.snapshot(".")
	source := u.publish(skillRelease(1, "s"))
	u.sh(`envofs up $1 --dir sub >&2; mkdir sub2; cp -P sub/.claude sub2; envofs up $1 --dir sub2 >&2; envofs down sub >&2; `+wouldCommit, source).
		ok().prints("?? sub2/.claude\n")
	u.sh(`envofs down sub2; rm -r sub2`).ok()
	u.wantSnapshot(before, ".")
}

func TestUpWarnsOfLinksThatTheUsersOwnGitignoreLetsGitSee(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write(".claude/skills/.gitignore", "!*\n")
	source := u.inRepository().publish(skillRelease(1, "deploy"))
	u.envofs("up", source).ok().says("git would commit", ".claude/skills/deploy", "`/deploy`", ".claude/skills/.gitignore").hides("envo.md")
	u.sh(wouldCommit).prints("?? .claude/skills/deploy\n")
	u.sh(`echo /deploy >> .claude/skills/.gitignore; envofs refresh; envofs doctor`).ok().hides("warn")
	u.sh(`envofs down >&2; cat .claude/skills/.gitignore`).ok().prints("!*\n/deploy\n")
}
