package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// Capture takes a credential afresh from this machine, for a pack of ref whose
// variables are vars. key is the person's own. It fills in wanted's Data and
// Capture.Account. If wanted already has an Account, no other is accepted.
func Capture(ctx context.Context, key *crypto.Key, ref pack.Ref, wanted pack.Credential, vars []pack.Var) (pack.Credential, error) {
	var err error
	if wanted.Kind == pack.EnvKind {
		wanted.Data, err = captureVariable(wanted.EnvKey, vars)
	} else {
		c := capture{key, ref, wanted, disk.ExpandHome(cmp.Or(wanted.Capture.SourcePath, wanted.TargetPath))}
		wanted.Data, wanted.Capture.Account, err = c.run(ctx)
		if err != nil {
			err = fmt.Errorf("%s: %w", message.ForTerminal(c.path), err)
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
	return crypto.Sealed{}, message.WithHint(fmt.Errorf("%s is neither in the environment nor among the pack's secrets", name),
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
		return data, "", message.WithHint(errors.New("it is no longer logged in to the account that was captured before"),
			"log in to that account again, or name this login with `envofs pack --auth %s`", c.flagValue())
	}
	for i := range file.entries {
		e := &file.entries[i]
		if e.canRenew() {
			if e.tokenSet, err = c.freshen(ctx, *e); err != nil {
				return data, "", inEntry(e.name, err)
			}
		}
		if !c.wanted.Capture.Renewable {
			e.refresh = crypto.Sealed{}
		}
	}
	if file.isDead(time.Now()) {
		return data, "", message.WithHint(errors.New("its login has expired"), "run %s, log in if it asks, and pack again", c.wanted.Provider)
	}
	return file.text(), account, nil
}

func (c capture) flagValue() string {
	if c.wanted.Capture.SourcePath == "" {
		return c.wanted.Provider
	}
	return message.ForShell(c.wanted.Provider + "=" + c.path)
}

func (c capture) read() (credentialFile, error) {
	provider := c.wanted.Provider
	content, err := readOwnFile(c.path)
	file := parseFile(provider, content)
	switch {
	case errors.Is(err, errOurLink):
		return file, message.WithHint(err, "`envofs down` removes the link; `envofs pack --auth %s=PATH` names another file", provider)
	case disk.IsAbsent(err):
		err = errors.New("there is no such file")
	case err != nil:
	case content.Len() == 0:
		err = errors.New("it is empty")
	case formatOf(provider) != nil && !file.understood:
		// Packing it whole could carry a refresh token along.
		err = errors.New("it is not a JSON object")
	case file.understood && len(file.entries) == 0 && !file.hasKey:
		err = errors.New("it holds no login")
	}
	return file, message.WithHint(err, "log in to %s, or name its credential file with `envofs pack --auth %[1]s=PATH`", provider)
}

// freshen returns the latest tokens of e, renewed if they are due. A mount on
// this machine may have spent those in the file, so it goes through the record.
func (c capture) freshen(ctx context.Context, e entry) (tokenSet, error) {
	record := recordOf(e.refresh, c.key, c.ref, c.wanted.Provider)
	if _, err := os.Stat(record.path); disk.IsAbsent(err) && !e.isDue() {
		return e.tokenSet, nil
	}
	path, err := followLinks(c.path)
	if err != nil {
		return e.tokenSet, err
	}
	request := grantRequest{issuer: e.issuer, target: c.wanted.TargetPath, writeBack: path}
	tokens, unlock, err := record.renew(ctx, e.tokenSet, request)
	switch {
	case err != nil && tokens.isDue():
		return tokens, fmt.Errorf("its token is about to expire or has, and cannot be renewed: %w", err)
	case err != nil && c.wanted.Capture.Renewable:
		return tokens, err
	case err != nil:
		return tokens, nil //nolint:nilerr // the access token still works, and only that is packed
	case unlock != nil:
		defer unlock()
		// Either copy saves the login, so both are tried.
		saveErr := record.save(tokens)
		writeErr := c.writeBack(path, tokens)
		if err := errors.Join(saveErr, writeErr); err != nil {
			return tokens, err
		}
	}
	return tokens, record.alias(tokens.refresh)
}

// writeBack gives the user's file the granted tokens, if it holds those that they
// replace. It reads the file again, since its harness may have changed it meanwhile.
func (c capture) writeBack(path string, granted tokenSet) error {
	file, err := c.read()
	if err != nil {
		return err
	}
	held := false
	for i, e := range file.entries {
		if e.refresh.Sum() == granted.spent.Sum() {
			file.entries[i].tokenSet = granted
			held = true
		}
	}
	if !held {
		return nil
	}
	text := file.text().Open()
	defer text.Close()
	return disk.Replace(path, text.Bytes(), 0o600)
}

// inEntry says which of a file's logins err is about.
func inEntry(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", message.ForTerminal(name), err)
}
