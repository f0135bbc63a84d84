package login

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

func (m *machine) tryCapture(wanted pack.Credential) (pack.Credential, error) {
	return Capture(m.t.Context(), m.key, m.ref, wanted, nil)
}

func (m *machine) capture(wanted pack.Credential) string {
	m.t.Helper()
	captured, err := m.tryCapture(wanted)
	must(m.t, err)
	return plain(captured.Data)
}

func (m *machine) read(path string) string {
	content, err := os.ReadFile(disk.ExpandHome(path))
	must(m.t, err)
	return string(content)
}

// purposeMade declares a renewable login in a file that no harness reads.
func (m *machine) purposeMade(provider, file string) pack.Credential {
	wanted := declare(provider)
	wanted.Capture = pack.Capture{SourcePath: m.write("~/for-the-pack/auth.json", file), Renewable: true}
	return wanted
}

func TestRefreshTokenIsCapturedOnlyWhenAskedFor(t *testing.T) {
	for _, provider := range []string{"claude-code", "codex", "opencode", "pi", "gemini-cli"} {
		m := newMachine(t)
		login, wanted := m.issuer.LogIn("ann", time.Hour), declare(provider)
		m.write(wanted.TargetPath, login.File(provider))
		if got := m.capture(wanted); got != login.Blanked().File(provider) {
			t.Errorf("%s: captured %s", provider, got)
		}
		wanted.Capture.Renewable = true
		if got := m.capture(wanted); got != login.File(provider) {
			t.Errorf("%s: captured as renewable %s", provider, got)
		}
		m.wantRequests(0)
	}
}

func TestTokenAboutToExpireIsRenewedAndWrittenBackThroughALink(t *testing.T) {
	m := newMachine(t)
	wanted := declare("claude-code")
	file := m.write("~/dotfiles/claude.json", m.issuer.LogIn("ann", 14*time.Minute).File("claude-code"))
	m.link(wanted.TargetPath, file)
	captured, granted := m.capture(wanted), m.lastGrant()
	if !strings.Contains(captured, granted.Access) || strings.Contains(captured, "refresh-") {
		t.Errorf("captured %s", captured)
	}
	if got := m.read(file); !strings.Contains(got, granted.Access) || !strings.Contains(got, granted.Refresh) {
		t.Errorf("the file holds %s", got)
	}
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}

	// The user's login is as good for another environment.
	m.ref.Environment, wanted.Capture.Renewable = "other", true
	if got := m.capture(wanted); got != m.read(file) {
		t.Errorf("captured for another environment: %s", got)
	}
	m.wantRequests(1)
}

func TestWriteBackKeepsWhatTheHarnessWroteMeanwhile(t *testing.T) {
	m := newMachine(t)
	wanted, entry := declare("opencode"), m.issuer.LogIn("ann", expired).Entry("openai")
	path := m.write(wanted.TargetPath, "{"+entry+"}")
	m.issuer.Intercept(func(http.ResponseWriter, testenv.GrantRequest) bool {
		return os.WriteFile(path, []byte(`{"groq":{"type":"api","key":"new"},`+entry+"}"), 0o600) != nil
	})
	m.capture(wanted)
	if got := m.read(path); !strings.Contains(got, `"key":"new"`) || !strings.Contains(got, m.lastGrant().Refresh) {
		t.Errorf("the file holds %s", got)
	}
}

func TestEntryThatFailsFailsTheCaptureAndLosesNoOther(t *testing.T) {
	m := newMachine(t)
	good, bad := m.issuer.LogIn("ann", expired), m.issuer.LogIn("ann", expired)
	m.issuer.Revoke(bad)
	path := m.write(declare("pi").TargetPath, "{"+good.Entry("anthropic")+","+bad.Entry("openai-codex")+"}")
	_, err := m.tryCapture(declare("pi"))
	wantError(t, err, "openai-codex: its token is about to expire")
	if got := m.read(path); !strings.Contains(got, m.lastGrant().Refresh) || !strings.Contains(got, bad.Entry("openai-codex")) {
		t.Errorf("the file holds %s", got)
	}
}

func TestCaptureDoesNotLogOutAHarnessThatHasACopy(t *testing.T) {
	m := newMachine(t)
	file := m.issuer.LogIn("ann", expired).File("codex")
	m.write("~/.codex/auth.json", file)
	_, err := m.tryCapture(m.purposeMade("codex", file))
	wantError(t, err, "would log you out")
	m.wantRequests(0)
}

func TestPurposeMadeLoginSurvivesMountsAndPacksInTurn(t *testing.T) {
	m := newMachine(t)
	m.issuer.SetLifetime(time.Second)
	wanted := m.purposeMade("codex", m.issuer.LogIn("ann", expired).File("codex"))
	var mounts []*mount
	for range 2 {
		mounts = append(mounts, m.mount(m.pack("codex", m.capture(wanted))))
		for _, mount := range mounts {
			time.Sleep(time.Until(m.lastGrant().Expires))
			mount.Opened("codex", 0)
			if err := mount.login().Problem; err != nil {
				t.Fatal(err)
			}
		}
	}
	m.issuer.SetLifetime(time.Hour)
	time.Sleep(time.Second)
	mounts[0].Opened("codex", 0)
	if got := m.capture(wanted); !strings.Contains(got, m.lastGrant().Refresh) {
		t.Errorf("captured %s, not the sealed login", got)
	}
	m.wantRequests(len(m.issuer.Grants())) // no spent token was ever sent
}

func TestCaptureRefusesATokenThatWasSpentUnderAnotherKey(t *testing.T) {
	m := newMachine(t)
	file := m.issuer.LogIn("ann", 10*time.Minute).File("codex")
	m.mount(m.pack("codex", file)).Opened("codex", 0)
	m.key = crypto.NewKey()
	_, err := m.tryCapture(m.purposeMade("codex", file))
	wantError(t, err, "under another key")
	m.wantRequests(1)
}

func TestAnotherAccountIsCapturedOnlyWhenNamedAnew(t *testing.T) {
	for _, provider := range []string{"claude-code", "codex", "opencode", "pi", "gemini-cli"} {
		m := newMachine(t)
		logIn := func(account string) {
			m.write(declare(provider).TargetPath, m.issuer.LogIn(account, time.Hour).File(provider))
			m.write("~/.claude.json", fmt.Sprintf(`{"oauthAccount":{"accountUuid":%q}}`, account))
		}
		logIn("ann")
		previous, err := m.tryCapture(declare(provider))
		must(t, err)
		logIn("ann")
		m.capture(previous)
		logIn("bob")
		_, err = m.tryCapture(previous)
		wantError(t, err, "no longer logged in to the account")
		m.capture(declare(provider))
	}
}

func TestCredentialThatCannotBeCapturedIsNamed(t *testing.T) {
	const path = "~/.codex/auth.json"
	for cause, arrange := range map[string]func(m *machine){
		"no such file":       func(*machine) {},
		"is empty":           func(m *machine) { m.write(path, "") },
		"not a JSON object":  func(m *machine) { m.write(path, `{"tokens":{"refresh_token":"refresh-cut`) },
		"holds no login":     func(m *machine) { m.write(path, `{}`) },
		"larger than":        func(m *machine) { m.write(path, strings.Repeat(" ", pack.MaxSecretsSize+1)) },
		"login has expired":  func(m *machine) { m.write(path, m.issuer.LogIn("ann", expired).Blanked().File("codex")) },
		"too many levels":    func(m *machine) { m.link(path, disk.ExpandHome(path)) },
		"that envofs serves": func(m *machine) { m.link(path, m.write("~/w/.envo/secrets/auth/codex", `{"OPENAI_API_KEY":"k"}`)) },
		"not a regular file": func(m *machine) {
			must(t, os.MkdirAll(filepath.Dir(disk.ExpandHome(path)), 0o700))
			must(t, syscall.Mkfifo(disk.ExpandHome(path), 0o600))
		},
	} {
		m := newMachine(t)
		arrange(m)
		_, err := m.tryCapture(declare("codex"))
		wantError(t, err, cause)
		wantError(t, err, "the codex credential: "+disk.ExpandHome(path))
		if strings.Contains(fmt.Sprint(err), "refresh-") {
			t.Errorf("the error shows a token: %v", err)
		}
	}
}

func TestVariableComesFromThePacksSecretsOrElseTheEnvironment(t *testing.T) {
	m := newMachine(t)
	wanted := pack.Credential{Auth: pack.Auth{Provider: "groq", Kind: pack.EnvKind, EnvKey: "GROQ_API_KEY"}}
	secret := pack.Var{Name: "GROQ_API_KEY", Value: sealed("secret")}
	captured := pack.Var{Name: "GROQ_API_KEY", Value: sealed("stale"), FromAuth: true}

	t.Setenv("GROQ_API_KEY", "exported")
	for want, v := range map[string]pack.Var{"secret": secret, "exported": captured} {
		if got, err := Capture(t.Context(), m.key, m.ref, wanted, []pack.Var{v}); err != nil || plain(got.Data) != want {
			t.Errorf("captured %q, %v, want %q", plain(got.Data), err, want)
		}
	}
	t.Setenv("GROQ_API_KEY", "")
	_, err := Capture(t.Context(), m.key, m.ref, wanted, []pack.Var{captured})
	wantError(t, err, "groq credential: GROQ_API_KEY is neither")
}
