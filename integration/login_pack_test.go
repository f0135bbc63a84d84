package integration

import (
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
