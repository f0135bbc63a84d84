package integration

import (
	"os"
	"testing"
	"time"
)

func TestLoginIsLinkedWithItsParentsAndDownLeavesNothing(t *testing.T) {
	s := newSubscriber(t)
	login := s.issuer.LogIn("ann", time.Hour)
	s.envofs("up", s.packLogin("pi", login.File("pi"))).ok()
	wantLogin(s.user, loginPath("pi"), login)
	s.envofs("down").ok()
	s.sh(`test ! -e ~/.pi`).ok()
}

func TestOwnLoginWinsUnlessItIsDead(t *testing.T) {
	s := newSubscriber(t)
	source, packed := s.packCodex(time.Hour)
	for name, c := range map[string]struct {
		own  string
		wins bool
	}{
		"live":           {s.issuer.LogIn("me", time.Hour).Blanked().File("codex"), true},
		"left overnight": {s.issuer.LogIn("me", longExpired).File("codex"), true},
		"an API key":     {`{"OPENAI_API_KEY":"mine"}`, true},
		"not understood": {"mine", true},
		"dead":           {s.issuer.LogIn("me", longExpired).Blanked().File("codex"), false},
	} {
		t.Log(name)
		s.write(codexLogin, c.own)
		s.envofs("up", source).ok()
		if c.wins {
			s.run("cat", s.path(codexLogin)).prints(c.own)
		} else {
			wantLogin(s.user, codexLogin, packed)
		}
		s.envofs("down").ok()
		s.sh(`test ! -L ~/.codex/auth.json; ls -A ~/.codex; cat ~/.codex/auth.json`).ok().prints("auth.json\n" + c.own)
	}
}

func TestDeadLoginDoesNotGiveWayToAnotherDeadOne(t *testing.T) {
	s := newSubscriber(t)
	own := s.issuer.LogIn("me", longExpired).Blanked().File("codex")
	s.write(codexLogin, own)
	s.envofs("up", s.packLogin("codex", s.issuer.LogIn("ann", longExpired).Blanked().File("codex"))).exits(3).says("codex", "expired")
	s.run("cat", s.path(codexLogin)).prints(own)
}

func TestSharedLoginPathWorksUntilTheLastMountLeaves(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*user){
		"down":    func(u *user) { u.envofs("down").ok() },
		"kill -9": killLoginServer,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubscriber(t)
			login, dead := s.issuer.LogIn("ann", time.Hour), s.issuer.LogIn("me", longExpired).Blanked().File("pi")
			source := s.packLogin("pi", login.File("pi"))
			s.write(loginPath("pi"), dead)
			a, b, c := s.in("a"), s.in("b"), s.in("c")
			for _, workdir := range []*user{a, b, c} {
				workdir.envofs("up", source).ok()
			}
			for _, workdir := range []*user{a, c, b} {
				wantLogin(s.user, loginPath("pi"), login)
				workdir.envofs("doctor").ok()
				leave(workdir)
			}
			s.sh(`cd ~/.pi/agent; ls -A; cat auth.json`).ok().prints("auth.json\n" + dead)
		})
	}
}

func TestDanglingLinkOfOursIsRepaired(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(time.Hour)
	s.sh(`mkdir ~/.codex; ln -s "$1/before-a-reboot/.envo/secrets/auth/codex" ~/.codex/auth.json`, s.Root).ok()
	s.envofs("up", source).ok()
	wantLogin(s.user, codexLogin, login)
}

func TestLoginThatIsNotInPlaceFailsTheDoctor(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(time.Hour)
	s.envofs("up", source).ok()
	must(t, os.Remove(s.path(codexLogin)))
	s.envofs("doctor").exits(3).says("codex", "not in place", "envofs up")
	s.envofs("up", source).ok()
	wantLogin(s.user, codexLogin, login)
}

func TestUsersDanglingLinkStaysAndFailsTheDoctor(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(time.Hour)
	s.sh(`mkdir ~/.codex; ln -s ../dotfiles/gone.json ~/.codex/auth.json`).ok()
	s.envofs("up", source).exits(3).says("codex")
	s.run("readlink", s.path(codexLogin)).prints("../dotfiles/gone.json\n")
}

func TestLoginRenamedOverOurLinkIsKeptAndCalledPlaintext(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(time.Hour)
	s.write(codexLogin, s.issuer.LogIn("me", longExpired).Blanked().File("codex"))
	s.envofs("up", source).ok()
	fresh := s.issuer.LogIn("me", time.Hour).File("codex")
	s.write(codexLogin+".new", fresh)
	must(t, os.Rename(s.path(codexLogin+".new"), s.path(codexLogin)))
	s.envofs("doctor").ok().says("codex", "plaintext on disk")
	s.envofs("down").ok()
	s.run("cat", s.path(codexLogin)).prints(fresh)
}

func TestExpiredLoginThatCannotBeRenewedFailsTheDoctor(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(longExpired)
	s.issuer.Revoke(login)
	s.envofs("up", source).ok()
	wantLogin(s.user, codexLogin, login)
	s.envofs("doctor").exits(3).says("codex", "expired", "log in again")
}
