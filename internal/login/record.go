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
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/durable"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

const recordFormat = "envofs-login-v1"

// A record can show that a refresh token is spent, and not give up its successor.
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
// the provider.
type record struct {
	path  string
	key   *crypto.Key
	owner string
}

func recordOf(refresh crypto.Sealed, key *crypto.Key, ref pack.Ref, provider string) record {
	dir, name := filepath.Join(xdg.State(), "logins"), fingerprint(refresh)
	if first, err := os.Readlink(filepath.Join(dir, name)); err == nil {
		name = filepath.Base(first)
	}
	return record{filepath.Join(dir, name), key, ref.String() + ":" + provider}
}

// fingerprint names a token without giving it away: tokens cannot be guessed.
func fingerprint(token crypto.Sealed) string {
	var sum [sha256.Size]byte
	crypto.Discreetly(func() {
		plain := token.Open()
		defer plain.Close()
		sum = sha256.Sum256(plain.Bytes())
	})
	return fmt.Sprintf("%x", sum[:16])
}

func header(t oauth.Tokens) string { return recordFormat + " " + fingerprint(t.Refresh) }

func (r record) context(header string) string { return header + ":" + r.owner }

// latest returns the recorded tokens, or known if those are the newer.
func (r record) latest(known oauth.Tokens) (oauth.Tokens, error) {
	text, err := os.ReadFile(r.path)
	if isAbsent(err) {
		return known, nil
	} else if err != nil {
		return known, err
	}
	line, box, _ := bytes.Cut(text, []byte("\n"))
	if !bytes.HasPrefix(line, []byte(recordFormat+" ")) {
		return known, hint.With(fmt.Errorf("%s %w", r.path, errUnknownFormat),
			"upgrade envofs, or log in again and make a new pack")
	}
	recorded, err := r.open(string(line), box)
	unspent, ours := string(line) == header(known), err == nil
	switch {
	case unspent && (!ours || known.Expires.After(recorded.Expires)):
		return known, nil
	case !ours:
		return known, hint.With(errSpentElsewhere, "a renewable login serves one environment: log in again and make a new pack")
	}
	return recorded, nil
}

func (r record) open(header string, text []byte) (t oauth.Tokens, err error) {
	crypto.Discreetly(func() {
		var work crypto.Secret // the box is decrypted where it lies
		defer work.Close()
		work.Write(text)
		var box crypto.Box
		var plain []byte
		var fields inplace.Object
		if box, err = crypto.ParseBox(work.Bytes()); err != nil {
			return
		}
		if plain, err = box.Open(r.key, r.context(header)); err != nil {
			return
		}
		fields, err = inplace.Read(plain, "", nil)
		token := func(name string) crypto.Sealed { return crypto.Seal(fields.Get(name)) }
		moment := func(name string) time.Time {
			ms, _ := strconv.ParseInt(string(fields.Get(name)), 10, 64) // save wrote it
			return time.UnixMilli(ms)
		}
		t = oauth.Tokens{
			Access: token("access"), Refresh: token("refresh"), ID: token("id"), Replaced: token("replaced"),
			Issued: moment("issued"), Expires: moment("expires"),
		}
	})
	return t, err
}

// save seals t durably. The caller holds the lock.
func (r record) save(t oauth.Tokens) error {
	line := header(t)
	var box []byte
	crypto.Discreetly(func() {
		var plain crypto.Secret
		defer plain.Close()
		token := func(name string, value crypto.Sealed) {
			text := value.Open()
			defer text.Close()
			plain.WriteString(`,"` + name + `":`)
			inplace.WriteString(&plain, text.Bytes())
		}
		fmt.Fprintf(&plain, `{"issued":%d,"expires":%d`, t.Issued.UnixMilli(), t.Expires.UnixMilli())
		token("access", t.Access)
		token("refresh", t.Refresh)
		token("id", t.ID)
		token("replaced", t.Replaced)
		plain.WriteByte('}')
		box = crypto.SealBox(r.key, r.context(line), plain.Bytes()).Indented()
	})
	return unwritable(replaceFile(r.path, fmt.Appendf(nil, "%s\n%s\n", line, box)))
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
	return durable.Sync(dir)
}

// lock waits until no other process is renewing the login. The kernel releases
// the lock of a process that is killed.
func (r record) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return nil, unwritable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*oauth.Timeout)
	defer cancel()
	lock := flock.New(r.path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); ctx.Err() != nil && err != nil {
		return nil, hint.With(errors.New("another envofs process has not finished renewing it"),
			"`envofs status` lists the mounts, and `envofs doctor` says what holds one up")
	} else if err != nil {
		return nil, unwritable(err)
	}
	return func() { _ = lock.Close() }, nil
}

// grant spends the refresh token of t, once it is clear that the result can be
// saved. The caller holds the lock.
func (r record) grant(issuer *oauth.Issuer, t oauth.Tokens) (oauth.Tokens, error) {
	if err := probe(r.path); err != nil {
		return t, unwritable(err)
	}
	granted, err := issuer.Refresh(t)
	switch {
	case errors.Is(err, oauth.ErrRejected):
		return t, hint.With(err, "log in again and make a new pack; one login can be renewed from one machine only")
	case err != nil:
		return t, hint.With(err, "check this machine's network and proxy settings")
	}
	return granted, nil
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("its sealed state cannot be written: %w", err),
		"make %s writable, or set XDG_STATE_HOME to a directory that is", xdg.State())
}
