package pack

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/envfile"
)

const (
	formatVersion = 1
	maxLineage    = 100
	writerName    = "envofs"
)

// A Manifest is manifest.json. In a pack directory nothing authenticates it
// beyond the project, environment and version, so its names are untrusted.
type Manifest struct {
	Version     int    `json:"version"`
	PackVersion int    `json:"packVersion"`
	Project     string `json:"project"`
	Environment string `json:"environment"`
	Profile     string `json:"profile"`
	Harness     string `json:"harness"`
	Runtime     string `json:"runtime"` // the older name of Harness
	Target      string `json:"target"`
	// SecretKeys may hold lines of a hand-edited value. Show Env.Vars instead.
	SecretKeys   []string `json:"secretKeys"`
	RequiredKeys []string `json:"requiredKeys"`
	Skills       []Skill  `json:"skills"`
	Auth         []Auth   `json:"auth"`
	CreatedAt    string   `json:"createdAt"`

	// Writer is "envofs" if Build made the pack. envofs adds this field.
	Writer string `json:"writer,omitempty"`
	// OtherHarnesses are the agents that the pack is for besides Harness, which is
	// the only one that envo knows of. envofs adds this field.
	OtherHarnesses []string `json:"otherHarnesses,omitempty"`
	// PlainKeys names the variables that are marked as no secret. envofs adds
	// this field. In an opened Pack it has only the marks that are authenticated,
	// and IgnoredPlainKeys has the others.
	PlainKeys        []string `json:"plainKeys,omitempty"`
	IgnoredPlainKeys []string `json:"ignoredPlainKeys,omitempty"`
	// Lineage names the latest ancestors. A writer that drops the record may
	// carry this on, and it is read only from a pack that has no record.
	Lineage []string `json:"lineage,omitempty"`
}

// A Skill is a directory of files in the pack, or only the name of one.
type Skill struct {
	Name string    `json:"name"`
	Kind SkillKind `json:"kind"`
}

// SkillKind says whether a pack carries a skill's files.
type SkillKind string

// The kinds of skill.
const (
	Bundled    SkillKind = "bundled"
	Referenced SkillKind = "ref"
)

// ReadManifest reads the manifest of a pack directory, which needs no key.
func ReadManifest(dir string) (Manifest, error) {
	text, err := disk.ReadRegular(filepath.Join(dir, ManifestFile), maxManifestSize, errManifestTooLarge)
	if err != nil {
		return Manifest{}, err
	}
	return parseManifest(text)
}

// parseManifest wipes text.
func parseManifest(text []byte) (Manifest, error) {
	defer clear(text)
	var m Manifest
	err := json.Unmarshal(trimBOM(text), &m)
	// Another version explains a field of another type, so it is checked first.
	if m.Version != formatVersion && (err == nil || m.Version != 0) {
		return Manifest{}, message.WithHint(
			fmt.Errorf("%s has format version %d, and this envofs reads version %d", ManifestFile, m.Version, formatVersion),
			"a newer envofs may read it")
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", ManifestFile, err)
	}
	m.Harness = cmp.Or(m.Harness, m.Runtime)
	return m, nil
}

func trimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

func (m Manifest) check() error {
	if m.PackVersion < 1 {
		return fmt.Errorf("packVersion is %d, and must be 1 or more", m.PackVersion)
	}
	if !ValidName(m.Project) {
		return notAName("project", m.Project)
	}
	if !ValidName(m.Environment) || !ValidName(m.EnvFileName()) {
		return notAName("environment", m.Environment)
	}
	for _, name := range m.SkillNames(Bundled) {
		if !ValidName(name) {
			return notAName("skill", name)
		}
	}
	return nil
}

func notAName(what, name string) error {
	return fmt.Errorf("the %s name %.80q is not a single path element", what, name)
}

// Ref returns the manifest's project and environment.
func (m Manifest) Ref() Ref { return Ref{m.Project, m.Environment} }

// String names the version, as in "acme/dev v3".
func (m Manifest) String() string { return fmt.Sprintf("%v v%d", m.Ref(), m.PackVersion) }

// AllHarnesses names the agents that the pack is for, the main one first.
func (m Manifest) AllHarnesses() []string {
	if m.Harness == "" {
		return nil
	}
	return append([]string{m.Harness}, m.OtherHarnesses...)
}

// SetHarnesses makes names the result of AllHarnesses.
func (m *Manifest) SetHarnesses(names []string) {
	m.Harness, m.OtherHarnesses = "", nil
	if len(names) > 0 {
		m.Harness, m.OtherHarnesses = names[0], names[1:]
	}
}

// EnvFileName is the name of the env file in .env.d.
func (m Manifest) EnvFileName() string { return m.Environment + ".local" }

// SkillNames returns the names of the skills of one kind, each once.
func (m Manifest) SkillNames(kind SkillKind) []string {
	names, seen := []string{}, map[string]bool{}
	for _, skill := range m.Skills {
		if skill.Kind == kind && !seen[skill.Name] {
			names = append(names, skill.Name)
			seen[skill.Name] = true
		}
	}
	return names
}

// SecretNames returns SecretKeys, or nil if that is not safe to show. For a
// hand-edited value of several lines envo lists pieces of the value there, which
// may well be valid names, so its lists must look entirely conventional.
func (m Manifest) SecretNames() []string {
	for _, name := range m.SecretKeys {
		if !envfile.ValidName(name) || m.Writer != writerName && !conventional(name) {
			return nil
		}
	}
	return append([]string{}, m.SecretKeys...)
}

// conventional reports whether name is short words in capitals, as in
// S3_SECRET_KEY, and so unlike hex, base32 or base64.
func conventional(name string) bool {
	for word := range strings.SplitSeq(name, "_") {
		digits := strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return -1
			}
			return r
		}, word)
		if len(word) > 14 || len(digits) > 3 || len(word) > 7 && digits != "" || strings.Trim(digits, "0123456789") != "" {
			return false
		}
	}
	return envfile.ShellName(name)
}

// context is what the box of one layer is bound to.
func (m Manifest) context(layer string) string {
	return fmt.Sprintf("envo:%s:%v/v%d", layer, m.Ref(), m.PackVersion)
}
