package author

import (
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// A Summary is what a pack holds, by name only.
type Summary struct {
	Project     string `json:"project"`
	Environment string `json:"environment"`
	PackVersion int    `json:"packVersion"`
	CreatedAt   string `json:"createdAt"`
	Harness     string `json:"harness"`
	// Harnesses has Harness, and then the others.
	Harnesses []string `json:"harnesses"`
	// These three are known only for a pack that was opened.
	ID      pack.ID `json:"id,omitzero"`
	Author  string  `json:"author,omitempty"`
	Message string  `json:"message,omitempty"`
	// Members is set for an opened pack that has them. Author has then signed it.
	Members []string `json:"members,omitempty"`
	// Decrypted is false if all of this is only the manifest's word.
	Decrypted bool `json:"decrypted"`
	// Secrets names every variable, the Plain ones too. It is nil if the
	// manifest's list is not safe to show.
	Secrets     []string   `json:"secrets"`
	SecretCount int        `json:"secretCount"`
	Plain       []string   `json:"plain"`
	Required    []string   `json:"required"`
	Missing     []string   `json:"missing"`
	Skills      []Skill    `json:"skills"`
	Auth        []Provider `json:"auth"`
	// Bound has the hosts of each bound secret, in a pack that was opened.
	Bound map[string]pack.Hosts `json:"bound,omitempty"`
	// References has the names that each variable refers to, in a pack that was opened.
	References map[string][]string `json:"references,omitempty"`
	// ContextBytes is the size of the team's instructions, in a pack that was opened.
	ContextBytes int `json:"contextBytes,omitempty"`
}

// NotPlain returns the names of the variables that are treated as secrets.
func (s Summary) NotPlain() []string {
	return slices.DeleteFunc(slices.Clone(s.Secrets), func(name string) bool { return slices.Contains(s.Plain, name) })
}

// A Skill has its size only if it is bundled and the pack was opened.
type Skill struct {
	pack.Skill
	Files int `json:"files,omitempty"`
	Bytes int `json:"bytes,omitempty"`
}

// A Provider is a credential without its value.
type Provider struct {
	pack.Auth
	Renewable bool `json:"renewable,omitempty"`
}

// Describe summarises an opened pack.
func Describe(p *pack.Pack) Summary {
	s := DescribeManifest(p.Manifest)
	s.Decrypted, s.ID, s.Author, s.Message = true, p.Version.ID, p.Author, p.Message
	s.Secrets = p.Env.Names(func(v pack.Var) bool { return !v.FromAuth })
	s.SecretCount, s.Members = len(s.Secrets), memberNames(p)
	s.Plain = p.Env.Names(secret.IsPlain)
	s.Missing = p.Env.Missing(s.Required)
	s.Bound, s.References, s.ContextBytes = map[string]pack.Hosts{}, map[string][]string{}, p.Context.Len()
	for _, v := range p.Env.Vars {
		if v.Bound() {
			s.Bound[v.Name] = v.Hosts
		}
		if v.Template != nil {
			s.References[v.Name] = v.Template.Names()
		}
	}
	for i, skill := range s.Skills {
		if tree := p.Skill(skill.Name); tree != nil && skill.Kind == pack.Bundled {
			s.Skills[i].Files, s.Skills[i].Bytes = tree.Files, tree.Bytes
		}
	}
	s.Auth = s.Auth[:0]
	for _, c := range p.Credentials {
		s.Auth = append(s.Auth, Provider{c.Auth, c.Capture.Renewable})
	}
	return s
}

// DescribeManifest summarises a pack that has not been opened.
func DescribeManifest(m pack.Manifest) Summary {
	s := Summary{
		Project: m.Project, Environment: m.Environment, PackVersion: m.PackVersion, CreatedAt: m.CreatedAt, Harness: m.Harness,
		SecretCount: len(m.SecretKeys), Plain: append([]string{}, m.PlainKeys...), Required: append([]string{}, m.RequiredKeys...),
		Harnesses: append([]string{}, m.AllHarnesses()...), Skills: []Skill{}, Auth: []Provider{},
	}
	s.Secrets = m.SecretNames()
	var listed pack.Env
	for _, name := range m.SecretKeys {
		listed.Vars = append(listed.Vars, pack.Var{Name: strings.TrimSpace(strings.TrimPrefix(name, "export "))})
	}
	for _, auth := range m.Auth {
		s.Auth = append(s.Auth, Provider{Auth: auth})
		listed.Vars = append(listed.Vars, pack.Var{Name: auth.EnvKey})
	}
	s.Missing = listed.Missing(s.Required)
	for _, kind := range []pack.SkillKind{pack.Bundled, pack.Referenced} {
		for _, name := range m.SkillNames(kind) {
			s.Skills = append(s.Skills, Skill{Skill: pack.Skill{Name: name, Kind: kind}})
		}
	}
	return s
}
