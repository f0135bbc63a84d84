package author

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/message"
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
				return errors.New("it is a secret file of the mount at " + m.Point + ", which agents must not read")
			}
		}
		return nil
	}
}

// A leak is a secret in a file that agents read.
type leak struct {
	file string // as a message names it
	mask.Finding
}

// checkSkills refuses a pack whose skills hold one of its secrets or a part of
// one, a login's token, the key or the registry token. Agents read skills, and
// send what they read to a model.
//
// A skill that p has from one of searched was checked when that was made. It is
// checked only for the secrets that are new since, and not read if there are none.
func checkSkills(p *pack.Pack, key *crypto.Key, searched ...*Base) error {
	skills := p.Skills()
	if len(skills) == 0 {
		return nil
	}
	set := secret.Gather(p, key)
	defer set.Close()
	matchers := map[*Base]*mask.Matcher{} // by the base that a skill comes from, or nil
	matcherOf := make([]*mask.Matcher, len(skills))
	for i, skill := range skills {
		base := baseWith(skill, searched)
		if _, made := matchers[base]; !made {
			matchers[base] = nil
			if secrets := secretsNotIn(base, secret.Secrets(set.Items), key); len(secrets) > 0 {
				matchers[base] = mask.New(secrets)
				defer matchers[base].Close()
			}
		}
		matcherOf[i] = matchers[base]
	}
	leaks := make([][]leak, len(skills))
	err := crypto.InParallel(len(skills), func(i int) (err error) {
		if matcherOf[i] != nil {
			leaks[i], err = leaksIn(skills[i], matcherOf[i].NewFinder())
		}
		return err
	})
	if all := slices.Concat(leaks...); err == nil && len(all) > 0 {
		return errLeaks(p, all, "agents read skills, so none may hold a secret or a part of one", "--skill")
	}
	return err
}

// baseWith returns the first base that has this very skill, or nil.
func baseWith(skill *pack.Tree, bases []*Base) *Base {
	for _, b := range bases {
		if old := b.pack.Skill(skill.Name); old != nil && old.Digest() == skill.Digest() {
			return b
		}
	}
	return nil
}

// secretsNotIn returns those of secrets that a base lacks. A nil base lacks all.
func secretsNotIn(base *Base, secrets []mask.Secret, key *crypto.Key) []mask.Secret {
	if base == nil {
		return secrets
	}
	set := secret.Gather(base.pack, key)
	defer set.Close()
	seed, known := maphash.MakeSeed(), map[uint64]bool{}
	for _, s := range secret.Secrets(set.Items) {
		known[maphash.Bytes(seed, s.Value)] = true
	}
	return slices.DeleteFunc(secrets, func(s mask.Secret) bool { return known[maphash.Bytes(seed, s.Value)] })
}

// leaksIn returns the first place of each secret in each file of a skill.
func leaksIn(skill *pack.Tree, finder *mask.Finder) (leaks []leak, err error) {
	err = skill.EachFile(func(file pack.Header, content io.Reader) error {
		found, err := leaksInFile(strconv.Quote(file.Path), content, finder)
		leaks = append(leaks, found...)
		return err
	})
	return leaks, err
}

func leaksInFile(file string, content io.Reader, finder *mask.Finder) (leaks []leak, err error) {
	err = finder.Find(content, func(found mask.Finding) {
		if !slices.ContainsFunc(leaks, func(l leak) bool { return l.Name == found.Name }) {
			leaks = append(leaks, leak{file, found})
		}
	})
	return leaks, err
}

// checkTexts refuses a message that gives away a secret, as `-m "$TOKEN"` would, and
// a context that does.
func checkTexts(p *pack.Pack, key *crypto.Key) (err error) {
	if p.Message == "" && p.Context.Len() == 0 {
		return nil
	}
	set := secret.Gather(p, key)
	defer set.Close()
	matcher := mask.New(secret.Secrets(set.Items))
	defer matcher.Close()
	_ = matcher.NewFinder().Find(strings.NewReader(p.Message), func(found mask.Finding) { // memory cannot fail to be read
		what, _ := describeSecret(p, found.Name)
		err = message.WithHint(fmt.Errorf("the message holds %s, and `envofs log` would print it", what), "write the name instead")
	})
	if err != nil {
		return err
	}
	leaks, _ := leaksInFile("the context", p.Context.Reader(), matcher.NewFinder()) // as above
	if len(leaks) > 0 {
		return errLeaks(p, leaks, "agents read the context, so it may not hold a secret or a part of one", "--context")
	}
	return nil
}

// errLeaks lists the leaks together, so that one more try is enough.
func errLeaks(p *pack.Pack, leaks []leak, rule, flag string) error {
	const mostListed = 20
	var places, markable []string
	for _, l := range leaks {
		what, canBePlain := describeSecret(p, l.Name)
		places = append(places, fmt.Sprintf("line %d of %s holds %s", l.Line, l.file, what))
		if canBePlain && !slices.Contains(markable, l.Name) {
			markable = append(markable, l.Name)
		}
	}
	if len(places) > mostListed {
		places = append(places[:mostListed], fmt.Sprintf("and %d more", len(places)-mostListed))
	}
	err := fmt.Errorf("%s: %s", rule, strings.Join(places, "; "))
	if len(markable) == 0 {
		return message.WithHint(err, "take it out of the file and pack that %s again", flag)
	}
	return message.WithHint(err, "write a name such as $%s there and pack that %s again, or add `--plain %s` for what is no secret",
		markable[0], flag, strings.Join(markable, " --plain "))
}

// describeSecret words the name under which a secret was found.
func describeSecret(p *pack.Pack, name string) (what string, canBePlain bool) {
	if i := slices.IndexFunc(p.Env.Vars, func(v pack.Var) bool { return v.Name == name }); i >= 0 {
		return "the value of " + name, !p.Env.Vars[i].FromAuth && !p.Env.Vars[i].Bound() && !p.Env.Vars[i].HoldsBound
	}
	switch name {
	case secret.KeyName:
		return "the pack's key", false
	case secret.TokenName:
		return "your registry token, " + name, false
	}
	return fmt.Sprintf("a token of %q", name), false
}
