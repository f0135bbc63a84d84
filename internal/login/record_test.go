package login

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
)

// The fixture was written by the first release, and must never be regenerated.
func TestStateOfFormatV1StillOpens(t *testing.T) {
	m := newMachine(t)
	key, err := crypto.ParseKey([]byte(strings.Repeat("0f", 32)), "the test")
	must(t, err)
	must(t, os.CopyFS(disk.StateDir(), os.DirFS("testdata/state-v1")))

	got, err := recordOf(sealed("first-refresh"), key, m.ref, "codex").latest(tokenSet{refresh: sealed("first-refresh")})
	must(t, err)
	if plain(got.access) != "second-access" || plain(got.refresh) != "second-refresh" || plain(got.id) != "second-id" ||
		!got.issued.Equal(time.Unix(1800000000, 0)) || !got.expires.Equal(time.Unix(1800003600, 0)) {
		t.Errorf("got %s %s %s %v %v", plain(got.access), plain(got.refresh), plain(got.id), got.issued, got.expires)
	}
	if _, err := recordOf(sealed("first-refresh"), key, m.ref, "pi").latest(tokenSet{}); err == nil {
		t.Error("it opened for another provider")
	}
}

func TestStateOfAnUnknownFormatIsLeftAloneAndNothingIsSpent(t *testing.T) {
	m := newMachine(t)
	login := m.issuer.LogIn("ann", expired)
	path := m.write(filepath.Join(disk.StateDir(), "logins", fingerprint(sealed(login.Refresh))), "envofs-login-v2\n")
	mount := m.mount(m.pack("codex", login.File("codex")))
	mount.Opened("codex", 0)
	mount.wantProblem("written by a newer envofs", false)
	m.wantRequests(0)
	if got := m.read(path); got != "envofs-login-v2\n" {
		t.Errorf("it now holds %q", got)
	}
}
