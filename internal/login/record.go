package login

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

const recordFormat = "envofs-login-v1"

// These errors mean that a refresh token is spent, and that its successor cannot be read.
var (
	errSpentElsewhere = errors.New("its refresh token was spent for another environment or provider, or under another key")
	errUnknownFormat  = errors.New("is damaged, or was written by a newer envofs")
)

// A record is the file that holds the latest tokens of one login.
//
// It is named by the fingerprint of the refresh token that the login started
// from, so every pack that carries that token finds it, and a pack with another
// login never does. A later token that enters a pack gets a symlink to it.
//
// Its first line is the format and the fingerprint of the one refresh token that
// is unspent. The rest is a SecretBox, bound to that line, the environment and
// the provider. Its key is the person's own, so that a new key for the environment
// does not strand it.
type record struct {
	path  string
	key   *crypto.Key
	owner string
}

func recordOf(refresh crypto.Sealed, key *crypto.Key, ref pack.Ref, provider string) record {
	dir, name := filepath.Join(disk.StateDir(), "logins"), fingerprint(refresh)
	if first, err := os.Readlink(filepath.Join(dir, name)); err == nil {
		name = filepath.Base(first)
	}
	return record{filepath.Join(dir, name), key, ref.String() + ":" + provider}
}

// fingerprint names a token without giving it away: tokens cannot be guessed.
func fingerprint(token crypto.Sealed) string {
	var sum [sha256.Size]byte
	withPlain(token, func(plain []byte) { sum = sha256.Sum256(plain) })
	return fmt.Sprintf("%x", sum[:16])
}

func header(t tokenSet) string { return recordFormat + " " + fingerprint(t.refresh) }

func (r record) context(header string) string { return header + ":" + r.owner }

// latest returns the recorded tokens, or known if those are the newer.
func (r record) latest(known tokenSet) (tokenSet, error) {
	text, err := os.ReadFile(r.path)
	if disk.IsAbsent(err) {
		return known, nil
	}
	if err != nil {
		return known, err
	}
	line, box, _ := bytes.Cut(text, []byte("\n"))
	if !bytes.HasPrefix(line, []byte(recordFormat+" ")) {
		return known, message.WithHint(fmt.Errorf("%s %w", r.path, errUnknownFormat),
			"upgrade envofs, or log in again and make a new pack")
	}
	recorded, err := r.open(string(line), box)
	unspent, opened := string(line) == header(known), err == nil
	switch {
	case unspent && (!opened || known.expires.After(recorded.expires)):
		return known, nil
	case !opened:
		return known, message.WithHint(errSpentElsewhere, "a renewable login serves one environment: log in again and make a new pack")
	}
	return recorded, nil
}

// open also tries the keys that the person's has replaced. The next save moves the
// record to their present one.
func (r record) open(header string, text []byte) (t tokenSet, err error) {
	var work crypto.Secret // the box is decrypted where it lies
	defer work.Close()
	crypto.Discreetly(func() {
		var plain []byte
		plain, err = crypto.OpenOwnBox(&work, r.key, r.context(header), text)
		saved := inplace.Parse(plain)
		t.issued = unixTime(saved.Get("issued"), time.Millisecond)
		t.expires = unixTime(saved.Get("expires"), time.Millisecond)
		for name, token := range t.byName() {
			*token = sealString(saved.Get(name))
		}
	})
	return t, err
}

// save seals t durably. The caller holds the lock.
func (r record) save(t tokenSet) error {
	line := header(t)
	var box []byte
	crypto.Discreetly(func() {
		var plain crypto.Secret
		defer plain.Close()
		fmt.Fprintf(&plain, `{"issued":%d,"expires":%d`, t.issued.UnixMilli(), t.expires.UnixMilli())
		for name, token := range t.byName() {
			plain.WriteString(`,"` + name + `":`)
			writeString(&plain, *token)
		}
		plain.WriteByte('}')
		box = crypto.SealBox(r.key, r.context(line), plain.Bytes()).Indented()
	})
	return unwritable(disk.Replace(r.path, fmt.Appendf(nil, "%s\n%s\n", line, box), 0o600))
}

// byName returns the tokens of t under their names in a record.
func (t *tokenSet) byName() map[string]*crypto.Sealed {
	return map[string]*crypto.Sealed{"access": &t.access, "refresh": &t.refresh, "id": &t.id, "replaced": &t.replaced}
}

// alias makes a later refresh token of the login lead to this record too.
func (r record) alias(refresh crypto.Sealed) error {
	dir, name := filepath.Split(r.path)
	alias := fingerprint(refresh)
	if alias == name {
		return nil
	}
	if err := os.Symlink(name, dir+alias); err != nil && !errors.Is(err, fs.ErrExist) {
		return unwritable(err)
	}
	return disk.Sync(dir)
}

// lock waits until no other process is renewing the login. The kernel releases
// the lock of a process that is killed.
func (r record) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return nil, unwritable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*grantTimeout)
	defer cancel()
	lock := flock.New(r.path + ".lock")
	_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	if err != nil && ctx.Err() != nil {
		return nil, message.WithHint(errors.New("another envofs process has not finished renewing it"),
			"`envofs status` lists the mounts, and `envofs doctor` says what holds one up")
	}
	if err != nil {
		return nil, unwritable(err)
	}
	return func() { _ = lock.Close() }, nil
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return message.WithHint(fmt.Errorf("its sealed state cannot be written: %w", err),
		"make %s writable, or set XDG_STATE_HOME to a directory that is", disk.StateDir())
}
