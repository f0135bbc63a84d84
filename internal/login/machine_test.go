package login

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

const expired = -time.Hour

// A machine is an empty HOME, a key, an environment and an issuer.
type machine struct {
	t      *testing.T
	home   string
	key    *crypto.Key
	ref    pack.Ref
	issuer *testenv.Issuer
}

func newMachine(t *testing.T) *machine {
	return &machine{t, testenv.Home(t), crypto.NewKey(), pack.Ref{Project: "acme", Environment: "agent"}, testenv.UseIssuer(t)}
}

func declare(provider string) pack.Credential {
	known, _ := harness.ProviderNamed(provider)
	return pack.Credential{Auth: pack.Auth{Provider: provider, Kind: pack.FileKind, TargetPath: known.Path}}
}

func (m *machine) pack(provider, file string) *pack.Pack {
	credential := declare(provider)
	credential.Data = sealed(file)
	return &pack.Pack{
		Manifest:    pack.Manifest{Project: m.ref.Project, Environment: m.ref.Environment},
		Credentials: []pack.Credential{credential},
	}
}

func (m *machine) write(path, content string) string {
	path = disk.ExpandHome(path)
	must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(m.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (m *machine) link(path, target string) {
	path = disk.ExpandHome(path)
	must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	relative, err := filepath.Rel(filepath.Dir(path), target)
	must(m.t, err)
	must(m.t, os.Symlink(relative, path))
}

func (m *machine) lastGrant() testenv.Login {
	m.t.Helper()
	grants := m.issuer.Grants()
	if len(grants) == 0 {
		m.t.Fatal("nothing was granted")
	}
	return grants[len(grants)-1]
}

func (m *machine) wantRequests(want int) {
	m.t.Helper()
	if got := len(m.issuer.Requests()); got != want {
		m.t.Errorf("the issuer was asked %d times, want %d", got, want)
	}
}

func (m *machine) wantNoTokenOnDisk() {
	m.t.Helper()
	must(m.t, filepath.WalkDir(m.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, token := range m.issuer.Tokens() {
			if strings.Contains(path+string(content), token) {
				m.t.Errorf("%s holds a token", path)
			}
		}
		return err
	}))
}

// A mount shows what its Keeper had when it was last told to look.
type mount struct {
	*Keeper
	t            *testing.T
	key          *crypto.Key
	view         atomic.Pointer[Login]
	lookForNewer func()
}

func (m *machine) mount(p *pack.Pack) *mount {
	mount := &mount{Keeper: NewKeeper(), t: m.t, key: m.key, lookForNewer: func() {}}
	mount.patience = time.Minute // for loaded machines
	m.t.Cleanup(mount.Close)
	mount.adopt(p)
	go func() {
		for {
			select {
			case renewal := <-mount.Due():
				go mount.renew(renewal)
			case <-mount.closing.Done():
				return
			}
		}
	}()
	return mount
}

func (m *mount) renew(renewal *Renewal) {
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		m.lookForNewer()
	}()
	renewal.Run(looked)
	m.rebuild()
	renewal.End()
}

func (m *mount) rebuild() { m.view.Store(&m.Logins()[0]) }

func (m *mount) adopt(p *pack.Pack) {
	m.Adopt(p, m.key)
	m.rebuild()
}

func (m *mount) login() Login { return *m.view.Load() }

func (m *mount) content() string { return plain(m.login().Content) }

func (m *mount) retryNow() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.renewers {
		r.retryAt = time.Time{}
	}
}

func (m *mount) wantServed(login testenv.Login) {
	m.t.Helper()
	if got := m.content(); !strings.Contains(got, login.Access) || strings.Contains(got, "refresh-") {
		m.t.Errorf("it serves\n%s\nwant no refresh token, and the access token\n%s", got, login.Access)
	}
}

func (m *mount) wantProblem(text string, renewable bool) {
	m.t.Helper()
	wantError(m.t, m.login().Problem, text)
	if got := m.login().Renewable; got != renewable {
		m.t.Errorf("Renewable = %v", got)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || message.HintOf(err) == "" {
		t.Errorf("error = %v with hint %q, want %q and a hint", err, message.HintOf(err), text)
	}
}

func sealed(text string) crypto.Sealed { return crypto.Seal([]byte(text)) }

func plain(content crypto.Sealed) string {
	secret := content.Open()
	defer secret.Close()
	return string(secret.Bytes())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s did not happen", what)
		}
	}
}
