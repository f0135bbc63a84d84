package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

const (
	longExpired = -time.Hour
	codexLogin  = "~/.codex/auth.json"
	servedCodex = ".envo/secrets/auth/codex"
)

// A subscriber is a user whose envofs talks to an issuer of their own.
type subscriber struct {
	*user
	issuer *testenv.Issuer
}

func subscribe(u *user) subscriber {
	issuer := testenv.NewIssuer(u.t)
	return subscriber{u.with(issuer.Env()...), issuer}
}

func newSubscriber(t *testing.T) subscriber {
	t.Parallel()
	return subscribe(newUser(t))
}

func loginPath(provider string) string {
	known, _ := harness.ProviderNamed(provider)
	return known.Path
}

// packLogin adds a version to the subscriber's environment directory, and
// returns that. Unlike `envofs pack`, it takes a token that has expired since.
func (s subscriber) packLogin(provider, file string) (source string) {
	s.t.Helper()
	key, err := crypto.ParseKey([]byte(readFile(s.t, fixture("test.key"))), "the test")
	must(s.t, err)
	source = s.Root + "/packs"
	must(s.t, os.MkdirAll(source, 0o755))
	versions, err := os.ReadDir(source)
	must(s.t, err)
	p, err := pack.Draft{
		Manifest: pack.Manifest{Project: "acme", Environment: "agent", Harness: "shell", PackVersion: len(versions) + 1},
		Credentials: []pack.Credential{{
			Auth: pack.Auth{Provider: provider, Kind: pack.FileKind, TargetPath: loginPath(provider)},
			Data: crypto.Seal([]byte(file)),
		}},
	}.Build(key)
	must(s.t, err)
	writeUnrecorded(s.t, p, fmt.Sprintf("%s/v%d", source, p.Manifest.PackVersion))
	s.own(source)
	return source
}

// packCodex packs a new renewable login.
func (s subscriber) packCodex(left time.Duration) (source string, login testenv.Login) {
	login = s.issuer.LogIn("ann", left)
	return s.packLogin("codex", login.File("codex")), login
}

// onlyGrant returns the one grant of an issuer that was asked nothing else.
func (s subscriber) onlyGrant() testenv.Login {
	s.t.Helper()
	grants, requests := s.issuer.Grants(), s.issuer.Requests()
	if len(grants) != 1 || len(requests) != 1 {
		s.t.Fatalf("the issuer made %d grants for %d requests, want one of each", len(grants), len(requests))
	}
	return grants[0]
}

func (s subscriber) issuerIsDown() {
	s.issuer.Intercept(func(w http.ResponseWriter, _ testenv.GrantRequest) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
}

func (s subscriber) wantNoTokenOnDisk() {
	s.t.Helper()
	must(s.t, filepath.WalkDir(s.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content := readFile(s.t, path)
		for _, token := range s.issuer.Tokens() {
			if strings.Contains(content, token) {
				s.t.Errorf("%s holds a token", path)
			}
		}
		return nil
	}))
}

// wantLogin checks that a file gives the user this access token, and no refresh token.
func wantLogin(u *user, path string, login testenv.Login) {
	u.t.Helper()
	u.run("cat", u.path(path)).ok().says(login.Access).hides("refresh-")
}

func killLoginServer(u *user) {
	u.t.Helper()
	must(u.t, syscall.Kill(u.status().PID, syscall.SIGKILL))
	eventually(u.t, "the server and its janitor are gone", func() bool { return len(backgroundBelow(u.Dir)) == 0 })
}

func TestLoginIsRenewedByItsFirstOpenAndNotBefore(t *testing.T) {
	t.Parallel()
	forBothUsers(t, func(t *testing.T, u *user) {
		s := subscribe(u)
		source, _ := s.packCodex(longExpired)
		s.envofs("up", source).ok()
		s.envofs("doctor").ok().says("codex", "renewed when it is used")
		s.sh(`stat -L ~/.codex/auth.json; tar cf - . | wc -c`).ok()
		if n := len(s.issuer.Requests()); n > 0 {
			t.Fatalf("the issuer was asked %d times before any open", n)
		}
		s.run("cat", s.path(codexLogin)).ok().says(s.onlyGrant().Access).hides("refresh-")
		s.envofs("down").ok()
		s.wantNoTokenOnDisk()
	})
}

func TestEightRacingMountsShareOneGrant(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	var views []*user
	for range 8 {
		views = append(views, s.mount(source))
	}
	// The winner is kept waiting, so that the others meet its lock.
	s.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		time.Sleep(300 * time.Millisecond)
		return false
	})
	var opens sync.WaitGroup
	served := make([][]byte, len(views))
	for i, view := range views {
		opens.Go(func() { served[i], _ = view.command("cat", servedCodex).CombinedOutput() })
	}
	opens.Wait()
	for i, content := range served {
		if !strings.Contains(string(content), s.onlyGrant().Access) {
			t.Errorf("mount %d served %s", i, content)
		}
	}
}

func TestRenewedLoginOutlivesItsMount(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*user){
		"unmount": func(view *user) { view.in(view.Root).envofs("down", view.Dir).ok() },
		"kill -9": killLoginServer,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubscriber(t)
			s.issuer.SetLifetime(2 * time.Second)
			source, _ := s.packCodex(longExpired)
			view := s.mount(source)
			view.read(servedCodex)
			end(view)

			// Only the sealed refresh token can buy the next grant.
			s.issuer.SetLifetime(time.Hour)
			before := s.issuer.Grants()
			time.Sleep(time.Until(before[len(before)-1].Expires) + time.Second)
			served := s.mount(source).read(servedCodex)
			grants := s.issuer.Grants()
			if len(grants) != len(before)+1 || len(s.issuer.Requests()) != len(grants) || !strings.Contains(served, grants[len(before)].Access) {
				t.Errorf("after %d requests and %d grants it serves %s", len(s.issuer.Requests()), len(grants), served)
			}
		})
	}
}

func TestServerKilledWhileItHoldsTheLockBlocksNoOther(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	first, second := s.mount(source), s.mount(source)
	pid := first.status().PID
	s.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		s.issuer.Intercept(nil)
		return syscall.Kill(pid, syscall.SIGKILL) == nil
	})
	first.run("cat", servedCodex).exits(1)
	second.run("cat", servedCodex).ok().says(s.issuer.Grants()[0].Access)
}

func TestDownWaitsForAGrantInFlight(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	s.envofs("up", source).ok()
	asked, answer := make(chan struct{}), make(chan struct{})
	s.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		close(asked)
		<-answer
		return false
	})
	reader, down := s.command("cat", s.path(codexLogin)), s.command("envofs", "down")
	must(t, reader.Start())
	<-asked
	must(t, down.Start())
	eventually(t, "the view is unmounted", func() bool { return len(mountsBelow(t, s.Dir)) == 0 })
	time.Sleep(time.Second) // for a server that would not wait to be gone
	close(answer)
	_ = reader.Wait() // it may have lost its file
	must(t, down.Wait())
	wantLogin(s.mount(source), servedCodex, s.onlyGrant())
}

func TestNewerPacksLoginIsTakenInsteadOfARenewal(t *testing.T) {
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	s.envofs("up", source).ok()
	_, newer := s.packCodex(time.Hour)
	wantLogin(s.user, codexLogin, newer)
	if n := len(s.issuer.Requests()); n > 0 {
		t.Errorf("the issuer was asked %d times", n)
	}
}

func TestFailingIssuerCostsNoTokenAndIsExplained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange func(subscriber, testenv.Login)
		says    []string
	}{
		"down":          {func(s subscriber, _ testenv.Login) { s.issuerIsDown() }, []string{"status 503", "network"}},
		"invalid_grant": {func(s subscriber, l testenv.Login) { s.issuer.Revoke(l) }, []string{"already used", "log in again"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubscriber(t)
			source, login := s.packCodex(10 * time.Minute)
			c.arrange(s, login)
			s.envofs("up", source).ok()
			wantLogin(s.user, codexLogin, login)
			s.envofs("doctor").ok().says(c.says...).says("codex", login.Expires.UTC().Format(time.RFC3339)).hides(s.issuer.Tokens()...)
		})
	}
}

func TestSilentIssuerHangsNoRead(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(10 * time.Minute)
	answer := make(chan struct{})
	s.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		<-answer
		return false
	})
	view := s.mount(source)
	func() {
		defer close(answer)
		wantLogin(view, servedCodex, login)
		view.envofs("refresh").ok()
		wantLogin(view, servedCodex, login)
	}()
	eventually(t, "the late answer is served", func() bool { return !strings.Contains(view.read(servedCodex), login.Access) })
	wantLogin(view, servedCodex, s.onlyGrant())
}

func TestUsersOwnRefreshTokenIsNotSpentByAMount(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(longExpired)
	s.write(codexLogin, login.File("codex"))
	view := s.mount(source)
	wantLogin(view, servedCodex, login)
	view.envofs("doctor").says("holds the same refresh token")
	if n := len(s.issuer.Requests()); n > 0 {
		t.Errorf("the issuer was asked %d times", n)
	}
}

func TestServersMemoryHoldsNoTokenOfAClosedLogin(t *testing.T) {
	needRealRoot(t)
	s := newSubscriber(t)
	source, _ := s.packCodex(longExpired)
	s.mount(source).read(servedCodex) // another process renews, so this one also opens sealed state
	s.envofs("up", source).ok()
	pid := s.status().PID
	check := func(when string) {
		memory := loginServerMemory(t, pid)
		if !strings.Contains(memory, s.issuer.URL) {
			t.Fatal("the server's memory was not read")
		}
		for _, token := range s.issuer.Tokens() {
			if strings.Contains(memory, token[len(token)-16:]) {
				t.Errorf("%s, the server's memory holds the end of %s", when, token)
			}
		}
	}
	check("before the first open")
	wantLogin(s.user, codexLogin, s.onlyGrant())
	s.envofs("doctor").ok() // a later request, so that the close has been seen
	check("after the last close")
}

func loginServerMemory(t *testing.T, pid int) string {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	must(t, err)
	defer memory.Close()
	var all strings.Builder
	for line := range strings.Lines(readFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
		var start, end int64
		var perms string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &perms); err == nil && strings.HasPrefix(perms, "rw") && end-start < 1<<28 {
			region := make([]byte, end-start)
			n, _ := memory.ReadAt(region, start)
			all.Write(region[:n])
		}
	}
	return all.String()
}

func TestRenewingOnDemandSaysWhenItCannot(t *testing.T) {
	s := newSubscriber(t)
	source, login := s.packCodex(time.Hour)
	view := s.mount(source)
	s.issuerIsDown()
	view.envofs("refresh", "--renew").exits(1).says("could not be renewed", "envofs doctor")
	view.envofs("doctor").says("status 503")
	wantLogin(view, servedCodex, login)

	s.issuer.Intercept(nil)
	view.envofs("refresh", "--renew").ok()
	grants := s.issuer.Grants()
	wantLogin(view, servedCodex, grants[len(grants)-1])

	s.packLogin("codex", s.issuer.LogIn("ann", time.Hour).Blanked().File("codex"))
	view.envofs("refresh").ok()
	view.envofs("refresh", "--renew").exits(1).says("no renewable one")
}

func TestIssuersPlain401IsTakenAsARejection(t *testing.T) {
	s := newSubscriber(t)
	s.issuer.Intercept(func(w http.ResponseWriter, _ testenv.GrantRequest) bool {
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
		return true
	})
	source, _ := s.packCodex(10 * time.Minute)
	view := s.mount(source)
	view.read(servedCodex)
	view.envofs("doctor").says("was revoked", "log in again").hides("network")
	// Each retry begins with a look at the source, and starts only when the one before has ended.
	eventually(t, "the mount has tried twice more", func() bool { return view.status().Counters.Refreshes >= 3 })
	if n := len(s.issuer.Requests()); n != 1 {
		t.Errorf("the issuer was asked %d times", n)
	}

	s.write("~/login/auth.json", s.issuer.LogIn("bob", longExpired).File("codex"))
	s.envofs("pack", "acme/new", "--auth", "codex="+s.path("~/login/auth.json")).exits(1).says("was revoked", "log in again").hides("network")
}

func TestAgentsOwnDirectoryIsNotPassedOverInSilence(t *testing.T) {
	s := newSubscriber(t)
	login := s.issuer.LogIn("ann", time.Hour).File("codex")
	s.write(s.Root+"/home/.codex/auth.json", login)
	s.write(s.Root+"/moved/auth.json", login)
	moved := s.with("CODEX_HOME=" + s.Root + "/moved")
	moved.envofs("pack", "acme/dev", "--auth", "codex").exits(2).says("CODEX_HOME", "codex="+s.Root+"/moved/auth.json")
	moved.envofs("pack", "acme/dev", "--auth", "codex=~/.codex/auth.json").ok()
	s.with("CODEX_HOME="+s.Root+"/home/.codex/").envofs("pack", "acme/dev", "--auth", "codex").ok()

	s.sh(`rm -r ~/.codex ../moved/auth.json; printf '#!/bin/sh\n' > codex; chmod +x codex`).ok()
	moved.envofs("run", "acme/dev", "--", "./codex").ok().says("codex will not find the pack's login", "CODEX_HOME")
	s.envofs("run", "acme/dev", "--", "./codex").ok().hides("will not find")
}
