package login

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/xdg"
)

// The fixture was written by the first release, and must never be regenerated.
func TestStateOfFormatV1StillOpens(t *testing.T) {
	m := newMachine(t)
	key, err := crypto.ParseKey([]byte(strings.Repeat("0f", 32)), "the test")
	must(t, err)
	must(t, os.CopyFS(xdg.State(), os.DirFS("testdata/state-v1")))

	got, err := recordOf(sealed("first-refresh"), key, m.ref, "codex").latest(oauth.Tokens{Refresh: sealed("first-refresh")})
	must(t, err)
	if plain(got.Access) != "second-access" || plain(got.Refresh) != "second-refresh" || plain(got.ID) != "second-id" ||
		!got.Issued.Equal(time.Unix(1800000000, 0)) || !got.Expires.Equal(time.Unix(1800003600, 0)) {
		t.Errorf("got %s %s %s %v %v", plain(got.Access), plain(got.Refresh), plain(got.ID), got.Issued, got.Expires)
	}
	if _, err := recordOf(sealed("first-refresh"), key, m.ref, "pi").latest(oauth.Tokens{}); err == nil {
		t.Error("it opened for another provider")
	}
}

func TestStateOfAnUnknownFormatIsLeftAloneAndNothingIsSpent(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	path := m.write(filepath.Join(xdg.State(), "logins", fingerprint(sealed(login.Refresh))), "envofs-login-v2\n")
	mount := m.mount(m.pack("codex", login.File("codex")))
	mount.Opened("codex")
	mount.wantProblem("written by a newer envofs", false)
	m.wantRequests(0)
	if got := m.read(path); got != "envofs-login-v2\n" {
		t.Errorf("it now holds %q", got)
	}
}
