package author

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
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
				return errors.New("it is a secret file of the mount at " + m.Point + ", and agents read skills")
			}
		}
		return nil
	}
}

// A leak is a secret in a skill's file.
type leak struct {
	path string
	mask.Finding
}

// checkSkills refuses files that hold one of p's secrets or a part of one, a
// login's token, the key or the registry token. Agents read skills, and send
// what they read to a model.
func checkSkills(files []pack.File, p *pack.Pack, key *crypto.Key) error {
	if len(files) == 0 {
		return nil
	}
	set := secret.Gather(p, key)
	defer set.Close()
	matcher := mask.New(secret.Secrets(set.Items))
	defer matcher.Close()
	if leaks := findLeaks(files, matcher); len(leaks) > 0 {
		return errLeaks(p, leaks)
	}
	return nil
}

// findLeaks returns the first place of each secret in each file, in the order of the files.
func findLeaks(files []pack.File, matcher *mask.Matcher) []leak {
	leaks := make([][]leak, len(files))
	// The search costs more than the rest of a pack, so every core takes part.
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(files), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			finder := matcher.NewFinder()
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				leaks[i] = leaksIn(files[i], finder)
			}
		})
	}
	workers.Wait()
	return slices.Concat(leaks...)
}

func leaksIn(file pack.File, finder *mask.Finder) (leaks []leak) {
	_ = finder.Find(file.Content.Reader(), func(found mask.Finding) { // memory cannot fail to be read
		if !slices.ContainsFunc(leaks, func(l leak) bool { return l.Name == found.Name }) {
			leaks = append(leaks, leak{file.Path, found})
		}
	})
	return leaks
}

// errLeaks lists the leaks together, so that one more try is enough.
func errLeaks(p *pack.Pack, leaks []leak) error {
	const mostListed = 20
	var places, markable []string
	for _, l := range leaks {
		what, canBePlain := describeSecret(p, l.Name)
		places = append(places, fmt.Sprintf("line %d of %q holds %s", l.Line, l.path, what))
		if canBePlain && !slices.Contains(markable, l.Name) {
			markable = append(markable, l.Name)
		}
	}
	if len(places) > mostListed {
		places = append(places[:mostListed], fmt.Sprintf("and %d more", len(places)-mostListed))
	}
	err := fmt.Errorf("agents read skills, so none may hold a secret or a part of one: %s", strings.Join(places, "; "))
	if len(markable) == 0 {
		return hint.With(err, "take it out of the file and pack that --skill again")
	}
	return hint.With(err, "write a name such as $%s there and pack that --skill again, or add `--plain %s` for what is no secret",
		markable[0], strings.Join(markable, " --plain "))
}

// describeSecret words the name under which a secret was found.
func describeSecret(p *pack.Pack, name string) (what string, canBePlain bool) {
	if i := slices.IndexFunc(p.Env.Vars, func(v pack.Var) bool { return v.Name == name }); i >= 0 {
		return "the value of " + name, !p.Env.Vars[i].FromAuth
	}
	switch name {
	case secret.KeyName:
		return "the pack's key", false
	case secret.TokenName:
		return "your registry token, " + name, false
	}
	return fmt.Sprintf("a token of %q", name), false
}
