// Package view lays a pack out as the tree that a mount shows. It needs
// neither a kernel nor a disk.
package view

import (
	"strings"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/pack"
)

// The paths below .envo that a workdir links to.
const (
	ContextFile     = "ENVIRONMENT.md"
	FrontMatterRule = "context/envo.mdc"
	NoticeSkill     = "context/envofs-environment"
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
	Secrets   guard.Mode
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
	root.Add(envFile, v.secret(envFile, v.Pack.Env.File, guard.Values))
	for _, h := range v.Harnesses {
		for _, name := range h.SandboxDirs {
			root.Subdir(name).Unlisted = true
		}
		for path, node := range map[string]fs.Node{
			h.SkillsDir:       envo.Get(SkillsDir),
			h.ContextFile:     envo.Get(ContextFile),
			h.FrontMatterRule: textFile(v.frontMatterRule()),
			h.IgnoreFile:      ignoreAll(),
		} {
			if path != "" && !strings.HasPrefix(path, "~/") {
				root.Add(path, node)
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
	if ignoredByGit {
		git := envo.Subdir(".git")
		git.Unlisted = true
		git.Add("HEAD", textFile("ref: refs/heads/main\n"))
		git.Subdir("objects")
		git.Subdir("refs")
	}
	return envo
}

func (v View) envo() *fs.Dir {
	envo := new(fs.Dir)
	envo.Add(ContextFile, textFile(v.context()))
	envo.Add("schema.json", textFile(v.schema()))
	envo.Add("state.json", textFile(v.state()))
	envo.Add(".gitignore", ignoreAll())
	envo.Add(".ignore", ignoreAll())
	envo.Add("doctor", v.Doctor)
	envo.Add(mount.DoctorFile, v.DoctorJSON)
	envo.Add(mount.RefreshFile, v.Refresh)
	envo.Add(mount.RenewFile, v.Renew)
	envo.Add(mount.StatusFile, v.Status)
	envo.Add("control/audit", v.Audit)
	envo.Add("enter", v.enter())
	envo.Add(SkillsDir, v.skills())
	v.addSecrets(envo)
	return envo
}

func textFile(text string) *fs.File { return &fs.File{Content: crypto.Seal([]byte(text))} }

func ignoreAll() *fs.File { return textFile("*\n") }
