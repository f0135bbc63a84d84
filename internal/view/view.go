// Package view lays a pack out as the tree that a mount shows. It needs
// neither a kernel nor a disk.
package view

import (
	"path"
	"strings"
	"sync"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/pack"
)

// The paths below .envo that a workdir links to.
const (
	ContextFile     = "ENVIRONMENT.md"
	FrontMatterRule = "context/envo.mdc"
	NoticeSkill     = "context/" + noticeName
	SkillsDir       = "skills"
	EnvFile         = "secrets/env"
	LoginsDir       = "secrets/auth"
)

// EnvFileDir is beside .envo, and holds the env file under its environment's name.
const EnvFileDir = ".env.d"

// Entries are the names in .envo that may be linked into a .envo that has files
// of its own. The secrets stay unlisted, and the ignore files would hide the
// user's files.
var Entries = []string{ContextFile, "schema.json", "state.json", SkillsDir, "doctor", mount.DoctorFile, "control", "enter"}

// A View is what a tree is built from.
type View struct {
	Pack      *pack.Pack
	Logins    []login.Login
	Harnesses []harness.Harness
	Secrets   Mode
	// Source and LoadedAt say where and when the pack was read.
	Source   string
	LoadedAt time.Time
	// EnvoDir is where an agent finds the view's .envo, from its workdir.
	EnvoDir string
	// OnlyRuns is set while the view serves `envofs run` and nothing else.
	OnlyRuns bool
	Access

	Doctor, DoctorJSON, Status, Audit fs.Live
	Refresh, Renew                    fs.Trigger
}

// Whole returns the tree for `envofs mount`: .envo, and every path that a
// harness looks at.
func (v View) Whole() *fs.Dir {
	root, envo := new(fs.Dir), v.envo()
	root.Add(mount.EnvoDir, envo)
	envFile := EnvFileDir + "/" + v.Pack.Manifest.EnvFileName()
	root.Add(envFile, v.secret(envFile, v.Handout.Env.File, Values))
	for _, h := range v.Harnesses {
		for _, name := range h.SandboxDirs {
			root.Subdir(name).Unlisted = true
		}
		for place, node := range map[string]fs.Node{
			h.SkillsDir:       envo.Get(SkillsDir),
			h.ContextFile:     envo.Get(ContextFile),
			h.FrontMatterRule: textFile(v.frontMatterRule()),
			h.IgnoreFile:      ignoreAll(),
		} {
			if place != "" && !strings.HasPrefix(place, "~/") {
				root.Add(place, node)
			}
		}
	}
	return root
}

// Attached returns the tree for `envofs up`: .envo alone, with all that a
// workdir may link to. ignoredByGit adds a stub repository, which makes `git
// stash -a` and `git clean -x` pass the mount by. Where git does not ignore the
// mount, the stub would make `git add` fail.
func (v View) Attached(ignoredByGit bool) *fs.Dir {
	envo := v.envo()
	envo.Add(FrontMatterRule, textFile(v.frontMatterRule()))
	envo.Add(NoticeSkill+"/SKILL.md", textFile(v.noticeSkill()))
	// A project's formatters, linters and test runners would take these for its own.
	envo.Unlist(ContextFile, "schema.json", "state.json", mount.DoctorFile, "enter", SkillsDir, path.Dir(NoticeSkill))
	envo.Add("contents", textFile(contents))
	if ignoredByGit {
		git := envo.Subdir(".git")
		git.Unlisted = true
		git.Add("HEAD", textFile("ref: refs/heads/main\n"))
		git.Subdir("objects")
		git.Subdir("refs")
	}
	return envo
}

// contents is for a person who lists an attached .envo, and finds so little.
const contents = `These are here too, and open by name. They are not listed, so that the
project's own tools pass them by.

ENVIRONMENT.md  what this environment has, for an agent
skills/         the skills
secrets/        the env file, one file for each value, and the logins
doctor.json     the doctor's report, as JSON
enter           runs a command with the secrets, in a container
schema.json     for envo
state.json      for envo
`

func (v View) envo() *fs.Dir {
	envo := new(fs.Dir)
	envo.Add(ContextFile, textFile(v.context()))
	envo.Add("schema.json", &fs.File{Content: lateText(sync.OnceValue(func() crypto.Sealed { return crypto.Seal(v.schema()) }))})
	envo.Add("state.json", textFile(v.state()))
	envo.Add(".gitignore", ignoreAll())
	envo.Add(".ignore", ignoreAll())
	envo.Add("doctor", v.Doctor)
	envo.Add(mount.DoctorFile, v.DoctorJSON)
	envo.Add(mount.RefreshFile, v.Refresh)
	envo.Add(mount.RenewFile, v.Renew)
	envo.Add(mount.StatusFile, v.Status)
	envo.Add("control/audit", v.Audit)
	envo.Add("secrets", v.secrets())
	v.addEnter(envo)
	envo.Add(SkillsDir, v.skills())
	v.addBroker(envo)
	return envo
}

func textFile[T string | []byte](text T) *fs.File {
	return &fs.File{Content: crypto.Seal([]byte(text))}
}

// A lateText is made when something first asks for its size or its bytes.
type lateText func() crypto.Sealed

func (t lateText) Len() int                                   { return t().Len() }
func (t lateText) Sum() uint64                                { return t().Sum() }
func (t lateText) ReadAt(p []byte, offset int64) (int, error) { return t().ReadAt(p, offset) }

// ignoreAll is anchored, since a bare "*" would also blind a search that starts inside a skill.
func ignoreAll() *fs.File { return textFile("/*\n") }
