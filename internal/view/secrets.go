package view

import (
	"path"
	"strings"
	"syscall"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

const keysDir = "secrets/keys"

// Access is how commands come by the secrets.
type Access struct {
	// Handout has the variables. No file takes a value from the pack itself.
	Handout secret.Handout
	Tokens  []login.Token
	// Route and Certificates lead to the broker. They are empty until something is bound.
	Route        *bound.Route
	Certificates map[string][]byte
	Socket       fs.Socket
	// Program is the path of the envofs binary.
	Program string
	// Admit is asked at each open of a secret file, which is named by its path.
	Admit func(caller fs.Caller, file string, class FileClass) syscall.Errno
}

// IsSecret reports whether a path below a mountpoint is that of a secret file.
func IsSecret(path string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path, mount.EnvoDir+"/"), "secrets/") || strings.HasPrefix(path, EnvFileDir+"/")
}

// secrets returns that directory. Its files cost time for each variable, and most
// mounts never read most of them, so they are made at the first look.
func (v View) secrets() *fs.Dir {
	dir := fs.LazyDir(v.fillSecrets)
	dir.Unlisted = true
	return dir
}

func (v View) fillSecrets(secrets *fs.Dir) {
	add := func(dir *fs.Dir, file string, content crypto.Sealed, class FileClass) {
		dir.Add(path.Base(file), v.secret(v.EnvoDir+"/"+file, content, class))
	}
	add(secrets, EnvFile, v.Handout.Env.File, Values)
	add(secrets, "secrets/env.sh", exportScript(v.Handout.Env.Vars), Script)
	add(secrets, mount.EnvironFile, v.Handout.Listing(v.Tokens, v.Route.Items()...), Handover)
	secrets.Add(path.Base(agent.EditionFile(v.Handout.Edition(v.Tokens))), new(fs.File))

	// These two stay when they are empty, since a container may have bound them.
	secrets.Add(path.Base(keysDir), fs.LazyDir(func(keys *fs.Dir) {
		for _, variable := range v.Handout.Env.Vars {
			add(keys, keysDir+"/"+variable.Name, variable.Value, Values)
		}
	}))
	logins := secrets.Subdir(path.Base(LoginsDir))
	veil := v.Handout.NewVeil()
	defer veil.Close()
	for _, login := range v.Logins {
		content, _ := veil.Over(login.Content)
		add(logins, LoginsDir+"/"+login.Provider, content, Credential)
		if provider, _ := harness.ProviderNamed(login.Provider); provider.Locks {
			logins.Add(login.Provider+".lock", fs.Lock{})
		}
	}
}

// addBroker adds the certificates that commands trust, and the place for the socket.
func (v View) addBroker(envo *fs.Dir) {
	if len(v.Certificates) == 0 {
		return
	}
	envo.Subdir(bound.Dir).Unlisted = true
	envo.Add(bound.SocketFile, v.Socket)
	for path, content := range v.Certificates {
		envo.Add(path, textFile(content))
	}
}

func (v View) secret(path string, content crypto.Sealed, class FileClass) *fs.Secret {
	admit := v.Admit // capturing v would keep the whole pack in memory
	file := &fs.Secret{Content: content, Perm: 0o400, Admit: func(caller fs.Caller) syscall.Errno {
		return admit(caller, path, class)
	}}
	if class == Credential {
		file.Perm = 0o600
	}
	return file
}

// exportScript returns env.sh, which has the variables that a shell can hold.
func exportScript(vars []pack.Var) (sealed crypto.Sealed) {
	crypto.Discreetly(func() {
		var script, value crypto.Secret
		defer script.Close()
		defer value.Close()
		for _, v := range vars {
			if envfile.ShellName(v.Name) && !v.Undeliverable {
				envfile.WriteExport(&script, v.Name, v.Value.AppendTo(&value))
				value.Truncate(0)
			}
		}
		sealed = crypto.Seal(script.Bytes())
	})
	return sealed
}
