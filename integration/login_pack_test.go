package integration

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestPackRenewsAnExpiringLoginAndLeavesItsRefreshTokenAtHome(t *testing.T) {
	s := newSubscriber(t)
	s.write(codexLogin, s.issuer.LogIn("ann", 5*time.Minute).File("codex"))
	s.envofs("pack", "acme/agent", "--auth", "codex", "--bundle", "agent.envopack").ok().hides(s.issuer.Tokens()...)
	granted := s.onlyGrant()
	s.run("cat", s.path(codexLogin)).says(granted.Access, granted.Refresh)

	elsewhere := newUser(t).with(s.issuer.Env()...)
	elsewhere.envofs("up", s.path("agent.envopack")).ok()
	wantLogin(elsewhere, codexLogin, granted)
	elsewhere.envofs("doctor").ok().says("codex", "expires in", "not renewable")
	elsewhere.envofs("pack", "acme/copy", "--auth", "codex").exits(1).says("codex", "a login that envofs serves", "envofs down")
}

func TestPurposeMadeLoginIsRenewedWhereItIsPackedAndPackedAgain(t *testing.T) {
	s := newSubscriber(t)
	s.issuer.SetLifetime(2 * time.Second)
	s.write("~/agent-login/auth.json", s.issuer.LogIn("ann", longExpired).File("codex"))
	s.envofs("pack", "acme/agent", "--auth", "codex="+s.path("~/agent-login/auth.json"), "--renewable").ok()
	s.envofs("up", "acme/agent").ok()

	s.issuer.SetLifetime(time.Hour)
	time.Sleep(time.Until(s.onlyGrant().Expires) + time.Second)
	s.run("cat", s.path(codexLogin)).ok().says(s.issuer.Grants()[1].Access)
	s.envofs("pack", "acme/agent", "--bundle", "agent.envopack").ok()

	// A machine without the sealed state shows what the second pack carries.
	elsewhere := newUser(t).with(s.issuer.Env()...).mount(s.path("agent.envopack"))
	wantLogin(elsewhere, servedCodex, s.issuer.Grants()[1])
	if n := len(s.issuer.Requests()); n != 2 {
		t.Errorf("the issuer was asked %d times, want 2", n)
	}
}

func TestRunMasksTheTokensOfALogin(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	s.envofs("up", source).ok()
	s.read(codexLogin)
	if len(s.issuer.Grants()) == 0 {
		t.Fatal("it was not renewed")
	}
	s.piping(strings.Join(s.issuer.Tokens(), "\n")).envofs("run", "--mask", "--", "cat").ok().says("codex").hides(s.issuer.Tokens()...)
}

func TestRenewedTokensAreMaskedFoundAndKeptOutOfSkillsWithoutTheirMount(t *testing.T) {
	s := newSubscriber(t)
	s.write("~/agent-login/auth.json", s.issuer.LogIn("ann", time.Hour).File("codex"))
	s.envofs("pack", "acme/agent", "--auth", "codex="+s.path("~/agent-login/auth.json"), "--renewable").ok()
	s.envofs("up", "acme/agent").ok()
	s.envofs("refresh", "--renew").ok()
	s.envofs("down").ok()

	live := s.onlyGrant()
	// Only the random end of each, since all of the issuer's tokens start alike.
	for _, token := range []string{live.Access, live.Refresh, live.ID} {
		end := token[len(token)-20:]
		s.piping(end).envofs("run", "acme/agent", "--mask", "--", "cat").ok().says("codex").hides(end)
		s.piping(token).envofs("run", "acme/agent", "--mask", "--", "cat").ok().says("codex").hides(end)
		s.write("transcript", "it printed "+end)
		s.envofs("scan", "acme/agent", "transcript").exits(3).says("transcript", "codex").hides(end)
	}
	s.write("notes/SKILL.md", "---\nname: notes\ndescription: Notes\n---\n"+live.Refresh+"\n")
	s.envofs("pack", "acme/agent", "--keep-auth", "--skill", "notes").exits(1).says("SKILL.md", "codex").hides(live.Refresh)
}

func TestOpenCode2IsGivenNoLoginAndTheDoctorsAdviceWorks(t *testing.T) {
	s := newSubscriber(t)
	s.write("~/login.json", s.issuer.LogIn("ann", time.Hour).File("opencode"))
	s.envofs("pack", "acme/agent", "--auth", "opencode="+s.path("~/login.json")).ok()
	s.write("~/bin/opencode", "#!/bin/sh\necho opencode v2.2.5\n")
	s.run("chmod", "+x", s.path("~/bin/opencode")).ok()
	u := s.with("PATH=" + s.path("~/bin") + ":" + binDir + ":" + os.Getenv("PATH"))

	u.envofs("up", "acme/agent").says("OpenCode 2", "`envofs pack REF --drop-auth opencode --auth openai`")
	u.run("test", "!", "-L", u.path(loginPath("opencode"))).ok()
	u.envofs("doctor").says("OpenCode 2")

	u.with("OPENAI_API_KEY=CANARY-openai-key").envofs("pack", "acme/agent", "--drop-auth", "opencode", "--auth", "openai").ok()
	u.envofs("refresh").ok()
	u.envofs("doctor").ok().hides("OpenCode 2")
}
