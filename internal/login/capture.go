package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

// Capture takes a credential afresh from this machine, for a pack of ref that
// key will seal and whose variables are vars. It fills in wanted's Data and
// Capture.Account. If wanted already has an Account, no other is accepted.
func Capture(ctx context.Context, key *crypto.Key, ref pack.Ref, wanted pack.Credential, vars []pack.Var) (pack.Credential, error) {
	var err error
	if wanted.Kind == pack.EnvKind {
		wanted.Data, err = captureVariable(wanted.EnvKey, vars)
	} else {
		c := capture{key, ref, wanted, xdg.Expand(cmp.Or(wanted.Capture.SourcePath, wanted.TargetPath))}
		if wanted.Data, wanted.Capture.Account, err = c.run(ctx); err != nil {
			err = fmt.Errorf("%s: %w", quote.Terminal(c.path), err)
		}
	}
	if err != nil {
		return pack.Credential{}, fmt.Errorf("cannot capture the %s credential: %w", wanted.Provider, err)
	}
	return wanted, nil
}

// captureVariable prefers the pack's own secret, as whoever opens the pack will.
func captureVariable(name string, vars []pack.Var) (crypto.Sealed, error) {
	for _, v := range vars {
		if v.Name == name && !v.FromAuth && v.Value.Len() > 0 {
			return v.Value, nil
		}
	}
	if value := os.Getenv(name); value != "" {
		return crypto.Seal([]byte(value)), nil
	}
	return crypto.Sealed{}, hint.With(fmt.Errorf("%s is neither in the environment nor among the pack's secrets", name),
		"export %s and pack again", name)
}

// A capture takes a credential from the file at path.
type capture struct {
	key    *crypto.Key
	ref    pack.Ref
	wanted pack.Credential
	path   string
}

func (c capture) run(ctx context.Context) (data crypto.Sealed, account string, err error) {
	file, err := c.read()
	if err != nil {
		return data, "", err
	}
	account = c.account(file)
	if !sameAccounts(c.wanted.Capture.Account, account) {
		return data, "", hint.With(errors.New("it is no longer logged in to the account that was captured before"),
			"log in to that account again, or name this login with `envofs pack --auth %s`", c.flagValue())
	}
	for i := range file.Entries {
		e := &file.Entries[i]
		if canRenew(*e) {
			if e.Tokens, err = c.freshen(ctx, *e); err != nil {
				return data, "", inEntry(e.Name, err)
			}
		}
		if !c.wanted.Capture.Renewable {
			e.Refresh = crypto.Sealed{}
		}
	}
	if file.Dead(time.Now()) {
		return data, "", hint.With(errors.New("its login has expired"), "run %s, log in if it asks, and pack again", c.wanted.Provider)
	}
	return file.Text(), account, nil
}

func (c capture) flagValue() string {
	if c.wanted.Capture.SourcePath == "" {
		return c.wanted.Provider
	}
	return quote.Shell(c.wanted.Provider + "=" + c.path)
}

func (c capture) read() (oauth.File, error) {
	provider := c.wanted.Provider
	content, err := readOwnFile(c.path)
	file := oauth.Parse(provider, content)
	switch {
	case errors.Is(err, errOurLink):
		return file, hint.With(err, "`envofs down` removes the link; `envofs pack --auth %s=PATH` names another file", provider)
	case isAbsent(err):
		err = errors.New("there is no such file")
	case err != nil:
	case content.Len() == 0:
		err = errors.New("it is empty")
	case oauth.Knows(provider) && !file.Understood:
		// Its refresh token could not be found, and so not be left behind.
		err = errors.New("it is not a JSON object")
	case file.Understood && len(file.Entries) == 0 && !file.HasKey:
		err = errors.New("it holds no login")
	}
	return file, hint.With(err, "log in to %s, or name its credential file with `envofs pack --auth %[1]s=PATH`", provider)
}

// freshen returns the latest tokens of e, renewed if they are due. A mount on
// this machine may have spent those in the file, so it goes through the record.
func (c capture) freshen(ctx context.Context, e oauth.Entry) (oauth.Tokens, error) {
	record := recordOf(e.Refresh, c.key, c.ref, c.wanted.Provider)
	if _, err := os.Stat(record.path); isAbsent(err) && !isDue(e.Tokens) {
		return e.Tokens, nil
	}
	unlock, err := record.lock(ctx)
	if err != nil {
		return e.Tokens, err
	}
	defer unlock()
	tokens, err := record.latest(e.Tokens)
	switch {
	case err != nil && !c.wanted.Capture.Renewable && !isDue(tokens):
		return tokens, nil // the access token outlives its spent refresh token
	case err != nil:
		return tokens, err
	case isDue(tokens):
		if tokens, err = c.renew(record, e.Issuer, tokens); err != nil {
			return tokens, err
		}
	}
	return tokens, record.alias(tokens.Refresh)
}

// renew spends a refresh token, and gives the file the new one if it held the old.
func (c capture) renew(record record, issuer *oauth.Issuer, old oauth.Tokens) (oauth.Tokens, error) {
	path, err := followLinks(c.path)
	if err != nil {
		return old, err
	}
	if err := checkNotShared(old.Refresh, c.wanted.TargetPath, path); err != nil {
		return old, err
	}
	if err := probe(path); err != nil {
		return old, hint.With(fmt.Errorf("its token is about to expire, and a new one could not be written back: %w", err),
			"make %s writable", quote.Terminal(filepath.Dir(path)))
	}
	granted, err := record.grant(issuer, old)
	if err != nil {
		return old, fmt.Errorf("its token is about to expire or has, and cannot be renewed: %w", err)
	}
	// Either copy saves the login, so both are tried.
	return granted, cmp.Or(record.save(granted), c.writeBack(path, old, granted))
}

// writeBack reads the file again, since its harness may have changed it meanwhile.
func (c capture) writeBack(path string, old, granted oauth.Tokens) error {
	file, err := c.read()
	if err != nil {
		return err
	}
	held := false
	for i, e := range file.Entries {
		if e.Refresh.Sum() == old.Refresh.Sum() {
			file.Entries[i].Tokens, held = granted, true
		}
	}
	if !held {
		return nil
	}
	text := file.Text().Open()
	defer text.Close()
	return replaceFile(path, text.Bytes())
}
