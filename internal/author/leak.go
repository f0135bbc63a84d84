package author

import (
	"fmt"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/pack"
)

// checkSkills refuses a pack in which a skill gives away a secret, a token or
// the key: a pack directory holds skills in plaintext.
func checkSkills(p *pack.Pack, key *crypto.Key) error {
	skills := p.Manifest.SkillNames(pack.Bundled)
	if len(skills) == 0 {
		return nil
	}
	matcher := newMatcher(p, key)
	defer matcher.Close()
	finder := matcher.NewFinder()
	for _, skill := range skills {
		for _, file := range p.Skill(skill) {
			var first *mask.Finding
			err := finder.Find(file.Content.Reader(), func(found mask.Finding) {
				if first == nil {
					first = &found
				}
			})
			if err != nil {
				return err
			} else if first != nil {
				return errLeak(p, file, *first)
			}
		}
	}
	return nil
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
		if !v.Plain {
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
