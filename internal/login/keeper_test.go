package login

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/testenv"
)

func TestServedFileHasNoRefreshTokenAndIsRenewedWhenOpened(t *testing.T) {
	for _, provider := range []string{"claude-code", "codex", "opencode", "pi"} {
		t.Run(provider, func(t *testing.T) {
			m := newMachine(t)
			login := m.issuer.LogIn("ann", expired)
			mount := m.mount(m.pack(provider, login.File(provider)))
			if got, want := mount.content(), login.Blanked().File(provider); got != want {
				t.Errorf("before any open it serves\n%s\nwant\n%s", got, want)
			}
			if l := mount.login(); !l.Expires.Equal(login.Expires) || !l.Renewable || !l.Live(time.Now()) {
				t.Errorf("login = %+v", l)
			}
			m.wantRequests(0)

			if !mount.Opened(provider, 0) {
				t.Error("Opened did not report the new content")
			}
			mount.wantServed(m.lastGrant())
			if mount.Opened(provider, 0) {
				t.Error("a fresh token was replaced")
			}
			m.wantRequests(1)
			m.wantNoTokenOnDisk()
		})
	}
}

func TestOpenedLoginIsRenewedAheadOfExpiryAndOnlyOncePerOpen(t *testing.T) {
	m := newMachine(t)
	m.issuer.SetLifetime(2 * time.Second)
	mount := m.mount(m.pack("codex", m.issuer.LogIn("ann", margin+2*time.Second).File("codex")))
	first := mount.content()
	if mount.Opened("codex", 0) {
		t.Skip("the machine stalled until the token was due")
	}
	eventually(t, "the renewal", func() bool { return mount.content() != first })
	time.Sleep(time.Until(m.lastGrant().Expires))
	m.wantRequests(1)
}

func TestOpenAfterASuspendDoesNotTrustTheTimer(t *testing.T) {
	m := newMachine(t)
	mount := m.mount(m.pack("codex", m.issuer.LogIn("ann", time.Hour).File("codex")))
	mount.Opened("codex", 0)
	mount.mu.Lock()
	mount.renewersOf("codex")[0].tokens.expires = time.Now() // an hour has passed, but not for timers
	mount.mu.Unlock()
	mount.Opened("codex", 0)
	mount.wantServed(m.lastGrant())
}

func TestRacingMountsShareOneGrant(t *testing.T) {
	m := newMachine(t)
	p := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	var mounts []*mount
	for range 8 {
		mounts = append(mounts, m.mount(p))
	}
	var opens sync.WaitGroup
	for _, mount := range slices.Repeat(mounts, 3) {
		opens.Go(func() { mount.Opened("codex", 0) })
	}
	opens.Wait()
	m.wantRequests(1)
	for _, mount := range mounts {
		mount.wantServed(m.lastGrant())
	}
}

func TestLaterMountAndRepackedSpentTokenUseTheSealedLogin(t *testing.T) {
	m := newMachine(t)
	file := m.issuer.LogIn("ann", expired).File("claude-code")
	first := m.mount(m.pack("claude-code", file))
	first.Opened("claude-code", 0)
	first.adopt(m.pack("claude-code", file))
	first.wantServed(m.lastGrant())
	first.Close()

	later := m.mount(m.pack("claude-code", strings.Replace(file, `"max"`, `"team"`, 1)))
	later.wantServed(m.lastGrant())
	if !strings.Contains(later.content(), `"team"`) {
		t.Error("the newer pack's other fields were lost")
	}
	later.Opened("claude-code", 0)
	m.wantRequests(1)
}

func TestNewerPacksLoginReplacesTheSealedOne(t *testing.T) {
	m := newMachine(t)
	old := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	mount := m.mount(old)
	mount.Opened("codex", 0)
	// Even one that expires sooner: the author chose it.
	other := m.issuer.LogIn("bob", 30*time.Minute)
	mount.adopt(m.pack("codex", other.File("codex")))
	mount.wantServed(other)
	m.mount(old).wantServed(m.lastGrant())
}

func TestNewerPackIsSoughtBeforeATokenIsSpent(t *testing.T) {
	for name, left := range map[string]time.Duration{"fresh": time.Hour, "expired too": expired} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			old, newer := m.issuer.LogIn("ann", expired), m.issuer.LogIn("ann", left)
			mount := m.mount(m.pack("codex", old.File("codex")))
			p := m.pack("codex", newer.File("codex"))
			mount.lookForNewer = func() { mount.adopt(p) }
			if !mount.Opened("codex", 0) {
				t.Error("Opened did not report the new content")
			}
			if left == expired {
				newer = m.lastGrant()
			}
			mount.wantServed(newer)
			for _, request := range m.issuer.Requests() {
				if request.Fields["refresh_token"] == old.Refresh {
					t.Error("the older pack's token was spent")
				}
			}
		})
	}
}

func TestSourceThatHangsDoesNotStopARenewal(t *testing.T) {
	m := newMachine(t)
	mount := m.mount(m.pack("codex", m.issuer.LogIn("ann", expired).File("codex")))
	mount.patience = 50 * time.Millisecond
	mount.lookForNewer = func() { <-t.Context().Done() }
	mount.Opened("codex", 0)
	eventually(t, "the renewal", func() bool { return mount.login().Expires.After(time.Now()) })
}

func TestTwoKeysWithOneEnvironmentNameKeepTheirLoginsApart(t *testing.T) {
	m := newMachine(t)
	other := *m
	other.key = crypto.NewKey()
	ours := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	theirs := other.pack("codex", m.issuer.LogIn("bob", expired).File("codex"))
	m.mount(ours).Opened("codex", 0)
	other.mount(theirs).Opened("codex", 0)
	m.mount(ours).wantServed(m.issuer.Grants()[0])
	other.mount(theirs).wantServed(m.issuer.Grants()[1])
}

func TestTokenSpentForAnotherEnvironmentIsNeitherSharedNorSpentAgain(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	m.mount(m.pack("codex", login.File("codex"))).Opened("codex", 0)
	m.ref.Environment = "other"
	mount := m.mount(m.pack("codex", login.File("codex")))
	mount.Opened("codex", 0)
	mount.wantServed(login)
	mount.wantProblem("spent for another environment", false)
	m.wantRequests(1)
}

func TestEntryThatFailsDoesNotCostTheOthersTheirRenewal(t *testing.T) {
	m := newMachine(t)
	good, bad := m.issuer.LogIn("ann", expired), m.issuer.LogIn("ann", expired)
	m.issuer.Revoke(bad)
	p := m.pack("pi", "{"+bad.Entry("anthropic")+","+good.Entry("openai-codex")+"}")
	mount := m.mount(p)
	mount.Opened("pi", 0)
	mount.wantServed(m.lastGrant())
	mount.wantServed(bad)
	mount.wantProblem("anthropic: ", true)
	m.mount(p).wantServed(m.lastGrant())
}

func TestRefreshTokenInAHarnessesOwnFileIsNeverSpent(t *testing.T) {
	for _, path := range []string{"~/elsewhere/auth.json", "~/.codex/auth.json", "~/.local/share/opencode/auth.json"} {
		t.Run(path, func(t *testing.T) {
			m := newMachine(t)
			login := m.issuer.LogIn("ann", expired)
			m.link(path, m.write("~/dotfiles/auth.json", login.File("opencode")))
			p := m.pack("codex", login.File("codex"))
			p.Credentials[0].TargetPath = "~/elsewhere/auth.json"
			mount := m.mount(p)
			mount.Opened("codex", 0)
			mount.wantProblem(disk.ExpandHome(path)+" holds the same refresh token", false)
			m.wantRequests(0)

			must(t, os.Remove(disk.ExpandHome(path)))
			mount.retryNow()
			mount.Opened("codex", 0)
			mount.wantServed(m.lastGrant())
		})
	}
}

func TestOurOwnLinkIsNotReadInSearchOfTheToken(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	m.link("~/.codex/auth.json", m.write("~/work/.envo/secrets/auth/codex", login.File("codex")))
	mount := m.mount(m.pack("codex", login.File("codex")))
	mount.Opened("codex", 0)
	mount.wantServed(m.lastGrant())
}

func TestIssuerThatIsDownKeepsTheTokenAndIsTriedAgain(t *testing.T) {
	m := newMachine(t)
	m.issuer.Intercept(func(w http.ResponseWriter, _ testenv.GrantRequest) bool {
		m.issuer.Intercept(nil)
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	login := m.issuer.LogIn("ann", 5*time.Minute)
	mount := m.mount(m.pack("codex", login.File("codex")))
	if mount.Opened("codex", 0) {
		t.Error("a failure replaced the content")
	}
	mount.wantServed(login)
	mount.wantProblem("status 503", true)
	eventually(t, "the second try", func() bool { return mount.login().Problem == nil })
	mount.wantServed(m.lastGrant())
}

func TestRejectedTokenIsNotSentAgain(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	m.issuer.Revoke(login)
	mount := m.mount(m.pack("codex", login.File("codex")))
	mount.Opened("codex", 0)
	mount.retryNow()
	mount.Opened("codex", 0)
	m.wantRequests(1)
	mount.wantServed(login)
	if l := mount.login(); !errors.Is(l.Problem, errRejected) || l.Live(time.Now()) || !strings.Contains(message.HintOf(l.Problem), "log in again") {
		t.Errorf("login = %+v", l)
	}
}

func TestSlowIssuerHoldsUpNoOpenAndItsGrantIsSealedByClose(t *testing.T) {
	m := newMachine(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	m.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		close(asked)
		<-answer
		return false
	})
	p := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	mount := m.mount(p)
	mount.patience = 50 * time.Millisecond
	mount.Opened("codex", 0)
	<-asked
	mount.mu.Lock()
	mount.patience = time.Hour // would hang the test, if the same attempt were waited for again
	mount.mu.Unlock()
	mount.Opened("codex", 0)
	mount.adopt(p)

	context.AfterFunc(mount.closing, func() { close(answer) })
	mount.Close()
	m.mount(p).wantServed(m.lastGrant())
}

func TestNothingIsSpentUnlessTheResultCanBeSealed(t *testing.T) {
	m := newMachine(t)
	m.write("~/.local/state/envofs", "a file in the directory's place")
	mount := m.mount(m.pack("codex", m.issuer.LogIn("ann", expired).File("codex")))
	mount.Opened("codex", 0)
	mount.wantProblem("cannot be written", true)
	m.wantRequests(0)
}

func TestGrantThatCannotBeSealedIsKeptUntilItCan(t *testing.T) {
	for _, occasion := range []string{"retry", "close"} {
		t.Run(occasion, func(t *testing.T) {
			m := newMachine(t)
			login := m.issuer.LogIn("ann", expired)
			obstacle := filepath.Join(disk.StateDir(), "logins", fingerprint(sealed(login.Refresh)))
			m.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool { return os.Mkdir(obstacle, 0o700) != nil })
			p := m.pack("codex", login.File("codex"))
			mount := m.mount(p)
			mount.Opened("codex", 0)
			mount.wantServed(m.lastGrant())
			mount.wantProblem("will be lost", true)

			must(t, os.Remove(obstacle))
			if occasion == "close" {
				mount.Close()
			} else {
				eventually(t, "the second try", func() bool { return mount.login().Problem == nil })
			}
			m.mount(p).wantServed(m.lastGrant())
			m.wantRequests(1)
		})
	}
}

func TestWhatEnvofsCannotRenewIsServedWhole(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	for provider, file := range map[string]string{
		"gemini-cli": login.File("gemini-cli"),
		"opencode":   "{" + login.Entry("github-copilot") + "}",
		"unheard-of": login.File("codex"),
	} {
		mount := m.mount(m.pack(provider, file))
		if l := mount.login(); mount.Opened(provider, 0) || mount.content() != file || l.Renewable || !l.Live(time.Now()) {
			t.Errorf("%s: serves %s as %+v", provider, mount.content(), l)
		}
	}
	m.wantRequests(0)
}

func TestClaudeCodesOtherLoginsAreBlankedAndDoNotCountForExpiry(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", time.Hour)
	const other = `{"accessToken":"a","refreshToken":"refresh-other","expiresAt":5}`
	mount := m.mount(m.pack("claude-code", `{"mcpOAuth":{"wiki":`+other+`},"yetAnother":`+other+","+login.File("claude-code")[1:]))
	mount.wantServed(login)
	if got := mount.login().Expires; !got.Equal(login.Expires) {
		t.Errorf("Expires = %v, want %v", got, login.Expires)
	}
}

func TestLoginLivesAsLongAsAnythingInItsFile(t *testing.T) {
	m := newMachine(t)
	gone, fresh := m.issuer.LogIn("ann", expired).Blanked(), m.issuer.LogIn("ann", time.Hour).Blanked()
	for rest, want := range map[string]bool{
		"":                                false,
		"," + fresh.Entry("anthropic"):    true,
		`,"groq":{"type":"api","key":""}`: true,
	} {
		l := m.mount(m.pack("opencode", "{"+gone.Entry("openai")+rest+"}")).login()
		if l.Live(time.Now()) != want || !l.Expires.Equal(gone.Expires) {
			t.Errorf("with %q: login = %+v", rest, l)
		}
	}
}

func TestTokensCoverThePacksAndTheRenewed(t *testing.T) {
	m := newMachine(t)
	p := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	check := func(tokens []Token) {
		t.Helper()
		var got []string
		for _, token := range tokens {
			got = append(got, plain(token.Value))
		}
		if want := m.issuer.Tokens(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("tokens = %q, want %q", got, want)
		}
	}
	check(Secrets(p, m.key))
	mount := m.mount(p)
	mount.Opened("codex", 0)
	m.wantRequests(1)
	check(mount.Tokens())
	check(Secrets(p, m.key))
	check(m.mount(p).Tokens())
}

func TestSecretsKeepTheAccessTokenThatARenewalReplaced(t *testing.T) {
	m := newMachine(t)
	p := m.pack("codex", m.issuer.LogIn("ann", expired).File("codex"))
	m.issuer.SetLifetime(time.Second)
	first := m.mount(p)
	first.Opened("codex", 0)
	first.Close()
	replaced := m.lastGrant()
	m.issuer.SetLifetime(time.Hour)
	time.Sleep(time.Until(replaced.Expires) + time.Second)
	mount := m.mount(p)
	mount.Opened("codex", 0)

	for _, tokens := range [][]Token{Secrets(p, m.key), mount.Tokens()} {
		for _, want := range []string{replaced.Access, m.lastGrant().Access, m.lastGrant().Refresh} {
			if !slices.ContainsFunc(tokens, func(token Token) bool { return plain(token.Value) == want }) {
				t.Errorf("%s is missing", want)
			}
		}
	}
}

func TestOnlyAnAgentThatComesBackForItsOwnTokenGetsItRenewedAndOnlyOnce(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", 24*time.Hour)
	mount := m.mount(m.pack("codex", login.File("codex")))
	codex, _ := harness.ProviderNamed("codex")
	open := func(times int) {
		for range times {
			mount.noteOpen(proc.Self(), codex)
			mount.Opened("codex", 0)
		}
	}
	for range 10 {
		mount.Opened("codex", os.Getpid()) // this process is no agent
	}
	open(codex.ReadsAtStart)
	mount.adopt(m.pack("codex", m.issuer.LogIn("ann", 24*time.Hour).File("codex")))
	open(1) // for a token that it does not have yet
	m.wantRequests(0)

	open(1)
	mount.wantServed(m.lastGrant())
	open(10)
	m.wantRequests(1)
}
