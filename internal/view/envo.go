package view

import (
	"fmt"
	"hash/crc32"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// schema returns schema.json as envo writes it.
func (v View) schema() []byte {
	m := v.Pack.Manifest
	return message.JSON(struct {
		Environment  string      `json:"environment"`
		PackVersion  int         `json:"packVersion"`
		RequiredKeys []string    `json:"requiredKeys"`
		SecretKeys   []string    `json:"secretKeys"`
		Auth         []pack.Auth `json:"auth"`
	}{
		m.Environment, m.PackVersion, append([]string{}, m.RequiredKeys...),
		v.Pack.Env.Names(func(variable pack.Var) bool { return !variable.FromAuth }),
		append([]pack.Auth{}, m.Auth...),
	})
}

// state returns the state.json that `envo doctor` needs. That looks for the
// env file under the profile's name, so the profile is the environment.
func (v View) state() []byte {
	type object = map[string]any
	m := v.Pack.Manifest
	return message.JSON(object{
		"version":     1,
		"profile":     m.Environment,
		"projectName": m.Project,
		"accounts":    []any{},
		"agents":      []any{},
		"environments": []object{{
			"id":        fmt.Sprintf("env-%08x", crc32.ChecksumIEEE([]byte(m.Ref().String()))),
			"name":      m.Environment,
			"profile":   m.Environment,
			"target":    m.Target,
			"agent":     m.Harness,
			"skills":    append(m.SkillNames(pack.Bundled), m.SkillNames(pack.Referenced)...),
			"envFile":   EnvFileDir + "/" + m.EnvFileName(),
			"createdAt": m.CreatedAt,
		}},
		"lastPull": object{
			"environment": m.Environment,
			"version":     m.PackVersion,
			"dir":         v.Source,
			"pulledAt":    v.LoadedAt.UTC().Format("2006-01-02T15:04:05.000Z"),
		},
	})
}
