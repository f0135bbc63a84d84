package author

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
)

// refuseSecretFiles returns a check for a skill's files. A mount lets envofs open
// its secret files, whose values the new pack may not even know.
func refuseSecretFiles() func(path string) error {
	mounts, _ := mount.ReadTable() // a system without one has no mounts
	return func(path string) error {
		for _, m := range mounts {
			if inView, ok := strings.CutPrefix(path, m.Point+"/"); ok && view.IsSecret(inView) {
				return errors.New("it is a secret file of the mount at " + m.Point + ", and skills are stored in plaintext")
			}
		}
		return nil
	}
}

// checkSkills refuses a pack in which a skill gives away a secret, a token or
// the key: a pack directory holds skills in plaintext.
func checkSkills(p *pack.Pack, key *crypto.Key) error {
	files := p.SkillFiles()
	if len(files) == 0 {
		return nil
	}
	matcher := newMatcher(p, key)
	defer matcher.Close()

	// The search costs more than the rest of a pack, so every core takes part.
	// Files are claimed in order, which makes the first find the same every time.
	leaks := make([]error, len(files))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(files), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			finder := matcher.NewFinder()
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				_ = finder.Find(files[i].Content.Reader(), func(found mask.Finding) { // memory cannot fail to be read
					if leaks[i] == nil {
						leaks[i] = errLeak(p, files[i], found)
						next.Store(int64(len(files)))
					}
				})
			}
		})
	}
	workers.Wait()
	return cmp.Or(leaks...)
}

func errLeak(p *pack.Pack, file pack.File, found mask.Finding) error {
	what, advice := found.Name, "take it out of the file and pack that --skill again"
	for _, v := range p.Env.Vars {
		if v.Name == found.Name {
			what, advice = "the value of "+v.Name, fmt.Sprintf("write $%s there and pack that --skill again", v.Name)
			if !v.FromAuth {
				advice += ", or add `--plain " + v.Name + "` if the value is no secret"
			}
		}
	}
	return hint.With(fmt.Errorf("line %d of %q holds %s, and skills are stored in plaintext", found.Line, file.Path, what), "%s", advice)
}

func newMatcher(p *pack.Pack, key *crypto.Key) *mask.Matcher {
	var names []string
	var values []crypto.Sealed
	for _, v := range p.Env.Vars {
		if !secret.IsPlain(v) {
			names, values = append(names, v.Name), append(values, v.Value)
		}
	}
	for _, token := range login.Tokens(p) {
		names, values = append(names, fmt.Sprintf("a token of %q", token.Provider)), append(values, token.Value)
	}
	var text crypto.Secret
	defer text.Close()
	for _, value := range values {
		value.AppendTo(&text)
	}
	hex := key.Hex()
	defer hex.Close()
	secrets, rest := []mask.Secret{{Name: "the pack's key", Value: hex.Bytes()}}, text.Bytes()
	for i, value := range values {
		secrets, rest = append(secrets, mask.Secret{Name: names[i], Value: rest[:value.Len()]}), rest[value.Len():]
	}
	return mask.New(secrets)
}
