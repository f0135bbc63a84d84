package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// An EnvFile is a file of the user's that programs load variables from.
type EnvFile struct {
	Name string
	// Linked is set if it leads into the view. Otherwise it holds these Secrets of the pack.
	Linked  bool
	Secrets []string
}

// EnvFiles finds the env files at the top of a workdir that lead into its view, or
// hold the pack's secrets in plaintext. It never looks inside the view.
func EnvFiles(dir, mountpoint string, p *pack.Pack) (found []EnvFile) {
	names := []string{".env", ".env.local", ".env.development", ".env.development.local", ".env.production", ".env." + p.Manifest.Environment}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		path := filepath.Join(dir, name)
		// A FIFO is not even opened, since a password manager may be waiting on it.
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			if secrets := secretsIn(path, p.Env); len(secrets) > 0 {
				found = append(found, EnvFile{Name: name, Secrets: secrets})
			}
		}
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		if strings.HasPrefix(target, mountpoint+"/") || target == filepath.Join(dir, view.EnvFileDir, p.Manifest.EnvFileName()) {
			found = append(found, EnvFile{Name: name, Linked: true})
		}
	}
	return found
}

// secretsIn names the secrets to which a file gives the same value as env does.
func secretsIn(path string, env pack.Env) []string {
	sums := map[string]uint64{}
	crypto.Discreetly(func() {
		text, _ := disk.ReadRegular(path, pack.MaxSecretsSize, errors.ErrUnsupported) // what cannot be read shows nothing
		defer clear(text)
		file := envfile.Parse(text)
		defer file.Close()
		for _, entry := range file.Entries {
			sums[entry.Name] = crypto.Seal(entry.Value).Sum()
		}
	})
	if len(sums) == 0 {
		return nil
	}
	return env.Names(func(v pack.Var) bool {
		sum, present := sums[v.Name]
		return present && v.Value.Len() > 0 && sum == v.Value.Sum() && !secret.IsPlain(v)
	})
}

const deleteTheLink = "delete the link, and start the program with `envofs run -- COMMAND`, which sets the variables; an agent's commands have them already. " +
	"If the program insists on the file, leave an empty one"

func (f Facts) checkEnvFiles(r *Report) {
	for _, file := range f.EnvFiles {
		if file.Linked {
			r.add(Warn, "linked-env-file", "%s is a link into the view: an agent's commands may not open it, and loaders misread some of its values", file.Name).
				Hint = deleteTheLink
			continue
		}
		r.add(Warn, "plaintext-env-file", "%s holds %s in plaintext, where an agent can read it", file.Name, message.Some(file.Secrets)).
			fix("once your programs work under `envofs run`, delete %s", file.Name)
	}
}

func (f Facts) hasLinkedEnvFile() bool {
	return slices.ContainsFunc(f.EnvFiles, func(file EnvFile) bool { return file.Linked })
}
