package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

// A Role is what a link is for.
type Role int

// The roles.
const (
	SkillRole   Role = iota
	ContextRole      // the harness's context file
	NoticeRole       // tells an agent of the environment when the context file is the user's
	EnvFileRole
	EntryRole // an entry of a .envo that has files of its own
	LoginRole
)

// A State is what stands where a link belongs.
type State int

// The states.
const (
	Linked    State = iota // the link, or one of the user's that does the same
	Free                   // nothing
	Abandoned              // a link that envofs made, and that leads nowhere useful
	Shared                 // a link into another live mount
	Taken                  // something of the user's
	DeadLogin              // the user's login file, expired for good
	NoLogin                // something else of the user's, which is no usable login
)

// A Place is a path where a link belongs.
type Place struct {
	Role Role
	// Path is relative to the workdir, starts with "~/", or is absolute.
	Path     string
	Provider string // for LoginRole
	State    State

	real        string   // Path without symlinks in its parents
	text        string   // of the link
	missingDirs []string // parents to make, outermost first
	live        bool     // the login that we would link is usable
}

// Survey returns the places of a server's workdir as they are now.
func Survey(server proc.ID) ([]Place, error) {
	j, r, err := lookUp(server)
	if err != nil {
		return nil, err
	}
	return j.survey(r), nil
}

// Harnesses names the harnesses that a server's workdir has links for.
func Harnesses(server proc.ID) (names []string) {
	if _, r, err := lookUp(server); err == nil {
		for _, h := range r.harnesses() {
			names = append(names, h.Name)
		}
	}
	return names
}

func lookUp(server proc.ID) (*journal, *record, error) {
	j, err := readJournal()
	if err != nil {
		return nil, nil, err
	} else if r := servedBy(server)(j); r != nil {
		return j, r, nil
	}
	return nil, nil, errors.New("the journal has lost its record of this workdir, so `envofs down` will leave the links")
}

// survey lists every link that r wants. It never looks inside r's mount, since
// r's own server calls it.
func (j *journal) survey(r *record) []Place {
	var places []Place
	seen, dirs := map[string]State{}, resolver{mountpoint: r.Mountpoint}
	want := func(p Place, inView string) State {
		j.examine(r, &p, filepath.Join(r.Mountpoint, inView), &dirs)
		if state, ok := seen[p.real]; ok {
			return state // harnesses share paths, by name or through the user's symlinks
		}
		places, seen[p.real] = append(places, p), p.State
		return p.State
	}
	for _, h := range r.harnesses() {
		if h.SkillsDir == "" {
			continue
		}
		for _, skill := range r.Contents.Skills {
			want(Place{Role: SkillRole, Path: h.SkillsDir + "/" + skill}, view.SkillsDir+"/"+skill)
		}
		if h.FrontMatterRule != "" {
			want(Place{Role: ContextRole, Path: h.FrontMatterRule}, view.FrontMatterRule)
		}
		if state := want(Place{Role: ContextRole, Path: h.ContextFile}, view.ContextFile); state == Taken && h.RulesFile != "" {
			want(Place{Role: NoticeRole, Path: h.RulesFile}, view.ContextFile)
		} else if state == Taken {
			want(Place{Role: NoticeRole, Path: h.SkillsDir + "/" + filepath.Base(view.NoticeSkill)}, view.NoticeSkill)
		}
	}
	want(Place{Role: EnvFileRole, Path: view.EnvFileDir + "/" + r.Contents.EnvFile}, view.EnvFile)
	if r.Mountpoint == filepath.Join(r.Dir, mount.LiveDir) {
		for _, name := range view.Entries {
			want(Place{Role: EntryRole, Path: mount.EnvoDir + "/" + name}, name)
		}
	}
	for _, l := range r.Contents.Logins {
		want(Place{Role: LoginRole, Path: l.Path, Provider: l.Provider, live: l.Live}, view.LoginsDir+"/"+l.Provider)
	}
	return places
}

func (r *record) harnesses() []harness.Harness {
	var all []harness.Harness
	for _, user := range r.Users {
		for _, name := range user.Harnesses {
			if h, _ := harness.Named(name); !slices.ContainsFunc(all, func(other harness.Harness) bool { return other.Name == h.Name }) {
				all = append(all, h)
			}
		}
	}
	return all
}

// examine fills in what stands at p, which should lead to target.
func (j *journal) examine(r *record, p *Place, target string, dirs *resolver) {
	path := xdg.Expand(p.Path)
	inWorkdir := !filepath.IsAbs(path)
	if inWorkdir {
		path = filepath.Join(r.Dir, path)
	}
	parent := dirs.resolve(filepath.Dir(path))
	p.real, p.text, p.missingDirs = filepath.Join(parent.path, filepath.Base(path)), target, parent.missing
	if inWorkdir { // relative, so that it holds wherever the workdir is bound
		p.text, _ = filepath.Rel(parent.path, target)
	}
	provider, _ := harness.ProviderNamed(p.Provider)
	p.text = provider.LinkPrefix + p.text
	if parent.inMount || parent.blocked {
		if p.State = Taken; p.real == target {
			p.State = Linked
		} else if p.Role == LoginRole {
			p.State = NoLogin
		}
		return
	}
	text, err := os.Readlink(p.real)
	owner := j.owner(p.real, text)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		p.State = Free
	case text == p.text:
		p.State = Linked
	case owner != nil && owner != r && !owner.releasing[p.real] && owner.live():
		p.State = Shared
	case owner != nil:
		p.State = Abandoned
	case p.Role == LoginRole:
		p.State = loginState(p.Provider, p.real, strings.TrimPrefix(text, provider.LinkPrefix))
	default:
		p.State = Taken
	}
}

// loginState judges a login file, or a link with that text, that no record claims.
func loginState(provider, path, text string) State {
	if mountpoint, ours := strings.CutSuffix(text, "/"+view.LoginsDir+"/"+provider); ours {
		if mountedAndLive(mountpoint) || mountedAndLive(strings.TrimSuffix(mountpoint, "/"+mount.EnvoDir)) {
			return Shared
		}
		return Abandoned // its journal is lost, or is another one
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return NoLogin
	}
	file, err := os.Open(path)
	if err != nil {
		return NoLogin
	}
	defer file.Close()
	content, err := crypto.ReadSecret(file, pack.MaxSecretsSize)
	if err != nil {
		return Taken
	}
	defer content.Close()
	switch {
	case !login.Dead(provider, content.Bytes(), time.Now()):
		return Taken
	case text != "": // the user's own symlink is never moved
		return NoLogin
	}
	return DeadLogin
}

// owner returns the record that made the link at path with that text, or nil.
func (j *journal) owner(path, text string) *record {
	return j.find(func(r *record) bool { return text != "" && r.Links[path] == text })
}

// live reports whether r's server runs. Asking its mount is the last resort,
// for a server in another pid namespace, since a stopped one would not answer.
func (r *record) live() bool { return r.Server.Alive() || mountedAndLive(r.Mountpoint) }

func mountedAndLive(point string) bool {
	table, _ := mount.ReadTable()
	m, mounted := table.At(point)
	return mounted && !m.Dead()
}
