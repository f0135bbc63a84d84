package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// wantedCredentials returns what --auth declares, with nothing captured yet.
func (c Changes) wantedCredentials() ([]pack.Credential, error) {
	var wanted []pack.Credential
	anyFile := false
	for _, spec := range c.Auth {
		credential, err := declare(spec)
		if err != nil {
			return nil, err
		}
		if credential.Kind == pack.FileKind {
			credential.Capture.Renewable, anyFile = c.Renewable, true
		}
		wanted = append(wanted, credential)
	}
	if c.Renewable && !anyFile {
		return nil, errors.New("--renewable needs an --auth that names a provider with a login file")
	}
	return wanted, nil
}

// declare reads PROVIDER[=PATH].
func declare(spec string) (c pack.Credential, err error) {
	name, path, hasPath := strings.Cut(spec, "=")
	provider, known := harness.ProviderNamed(name)
	switch {
	case provider.EnvKey != "" && hasPath:
		return c, fmt.Errorf("--auth %s takes no path or value: its key comes from %s", name, provider.EnvKey)
	case provider.EnvKey != "":
		c.Auth = pack.Auth{Provider: name, Kind: pack.EnvKind, EnvKey: provider.EnvKey}
		return c, nil
	case !envfile.ValidName(name) || hasPath && path == "" || !known && !hasPath:
		return c, fmt.Errorf("--auth takes one of %s, or NAME=PATH for another program's credential file", strings.Join(harness.ProviderNames(), ", "))
	case hasPath:
		if path, err = portable(path); err != nil {
			return c, err
		}
	default:
		if err := login.CheckWhichFile(provider); err != nil {
			return c, err
		}
	}
	c.Auth = pack.Auth{Provider: name, Kind: pack.FileKind, TargetPath: cmp.Or(provider.Path, path)}
	if path != c.TargetPath {
		c.Capture.SourcePath = path
	}
	return c, nil
}

// portable spells a path below HOME with "~/", which holds on another machine.
func portable(path string) (string, error) {
	path, err := filepath.Abs(disk.ExpandHome(path))
	if below, ok := strings.CutPrefix(path, disk.ExpandHome("~/")+"/"); ok {
		path = "~/" + below
	}
	return path, err
}

// capture returns the credentials of the next version.
func (j *Job) capture(ctx context.Context, d pack.Draft) ([]pack.Credential, error) {
	credentials := d.Credentials
	index := func(list []pack.Credential, provider string) int {
		return slices.IndexFunc(list, func(c pack.Credential) bool { return c.Provider == provider })
	}
	for _, provider := range j.Changes.DropAuth {
		i := index(credentials, provider)
		if i < 0 {
			return nil, errAbsent("--drop-auth", "provider", provider)
		}
		credentials = slices.Delete(credentials, i, i+1)
	}
	named, err := j.Changes.wantedCredentials()
	if err != nil {
		return nil, err
	}
	for _, c := range named {
		if i := index(credentials, c.Provider); i >= 0 {
			c.Data, c.Capture.Replaced = credentials[i].Data, credentials[i].Capture.Replaced
			credentials[i] = c
		} else {
			credentials = append(credentials, c)
		}
	}
	for i, c := range credentials {
		carried := index(named, c.Provider) < 0
		if carried && j.Changes.KeepAuth {
			continue
		}
		credentials[i], err = login.Capture(ctx, j.Key, j.Ref, c, d.Vars)
		if err != nil && carried {
			return nil, orElse(err, "`--keep-auth` carries the credentials over as they are, and `--drop-auth %s` takes this one out", message.ForShell(c.Provider))
		}
		if err != nil {
			return nil, err
		}
		if c.Kind == pack.EnvKind {
			credentials[i] = j.replaceKey(c, credentials[i], carried)
		}
		if _, known := harness.ProviderNamed(c.Provider); !known && !carried {
			j.note("the file of %s is packed whole; if it holds a refresh token, using that on one machine may log out the others", c.Provider)
		}
	}
	return credentials, nil
}

// replaceKey returns the provider's key for the next version. One that was
// rotated away may linger in a teammate's shell, and comes back only when named.
func (j *Job) replaceKey(old, captured pack.Credential, carried bool) pack.Credential {
	const remembered = 50
	var scratch crypto.Secret
	defer scratch.Close()
	if carried && holdsStandIn(captured.Data, &scratch) { // this command runs inside `envofs run`
		return old
	}
	if old.Data.Len() == 0 || old.Data.Sum() == captured.Data.Sum() {
		return captured
	}
	replaced := strings.Fields(old.Capture.Replaced)
	if carried && slices.Contains(replaced, captured.Fingerprint()) && os.Getenv(old.EnvKey) != "" {
		j.note("%s in your environment is a key that the pack has replaced, so the pack's stays; `--auth %s` takes yours", old.EnvKey, message.ForShell(old.Provider))
		return old
	}
	replaced = slices.Insert(replaced, 0, old.Fingerprint())
	captured.Capture.Replaced = strings.Join(replaced[:min(len(replaced), remembered)], " ")
	return captured
}
