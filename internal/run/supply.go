package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A supply is the values for a job, and the place where an agent's commands
// will find them again: a view or a locker.
type supply struct {
	*secret.Set
	view, locker string
	// renewer is the view that serves a login of the pack, where the values are not from a view.
	renewer string

	// What this process has set up for the job, and stays to take down.
	visit     *launch.Visit
	ownLocker *agent.Locker
	broker    *bound.Keeper
	lead      *bound.Lead
}

func (s *supply) needsParent() bool { return s.visit != nil || s.ownLocker != nil }

func (s *supply) close() error {
	if s.Set != nil {
		s.Close()
	}
	if s.lead != nil {
		s.lead.Close()
	}
	if s.broker != nil {
		s.broker.Close()
	}
	if s.ownLocker != nil {
		s.ownLocker.Close()
	}
	if s.visit != nil {
		return s.visit.Leave()
	}
	return nil
}

// watchItems are what the masking of a command needs to follow the values as they change.
func (s *supply) watchItems() []secret.Item {
	switch {
	case s.view != "" || s.renewer != "":
		return []secret.Item{{Kind: secret.FromView, Value: []byte(cmp.Or(s.view, s.renewer))}}
	case s.ownLocker != nil:
		key := secret.Item{Kind: secret.Token, Name: agent.LockerKeyVariable, Value: []byte(s.ownLocker.Key())}
		return []secret.Item{{Kind: secret.FromLocker, Value: []byte(s.locker)}, key}
	case s.locker != "":
		return []secret.Item{{Kind: secret.FromLocker, Value: []byte(s.locker)}}
	}
	return nil
}

// read fills s from a listing, given as the result of a call that reads one.
func (s *supply) read(listing *crypto.Secret, err error) error {
	if err != nil {
		return err
	}
	s.Set, err = secret.Read(listing)
	return err
}

// fromSession takes the values of the agent's session that this process is part of.
func (s *supply) fromSession(session agent.Session) error {
	if session.Locker != "" {
		s.locker = session.Locker
		return s.read(agent.ReadLocker(s.locker))
	}
	return s.fromView(session.View)
}

func (s *supply) fromView(view string) error {
	s.view = view
	if err := s.read(mount.ReadEnviron(view)); err != nil {
		return message.WithHint(fmt.Errorf("the view at %s gives no values: %w", view, err), "`envofs status` says where it was mounted whether it is still up")
	}
	return nil
}

func (s *supply) fromMount(m mount.Mount) error {
	if err := s.read(m.Environ()); err != nil {
		return err
	}
	s.view = m.Envo()
	return nil
}

// surroundings are the mount at or above the current directory, or why there is none.
type surroundings struct {
	mount mount.Mount
	err   error
}

// projectIsNearest reports whether there is a project file, and no mount as near.
// An agent's commands keep to what its run was given.
func (a surroundings) projectIsNearest() bool {
	if session, err := agent.CurrentSession(); session != nil || err != nil {
		return false
	}
	if a.err != nil {
		return errors.Is(a.err, mount.ErrNone) && project.Locate("") != ""
	}
	// Nothing is looked up in the view, whose server may be stopped.
	cwd, _ := syscall.Getwd()
	return !strings.HasPrefix(cwd+"/", a.mount.Point+"/") && project.LocateBelow(a.mount.Workdir(), cwd) != ""
}

// fromSurroundings takes the values of the mount or, where there is none, those of the session.
func (s *supply) fromSurroundings(around surroundings, session *agent.Session) error {
	m, err := around.mount, around.err
	switch {
	case session != nil && session.Locker != "" && (err != nil || strings.HasPrefix(session.Dir+"/", m.Workdir()+"/")):
		return s.fromSession(*session) // a mount above the run's own workdir is another project's
	case err == nil:
		return s.fromMount(m)
	case !errors.Is(err, mount.ErrNone):
		return err
	case session != nil:
		return s.fromSession(*session)
	}
	return message.WithHint(err, "name a pack, as in `envofs run SOURCE -- COMMAND`, attach one with `envofs up SOURCE`, or name the project's with `envofs init`")
}

// fromSource takes the values of the job's SOURCE. For an agent it attaches the
// workdir or, where it cannot mount, fills a locker.
func (j Job) fromSource(s *supply, isAgent bool, harnesses []harness.Harness) error {
	if isAgent || j.Attach {
		request := server.Request{Source: *j.Source, Secrets: j.Secrets}
		for _, h := range harnesses {
			request.Harnesses = append(request.Harnesses, h.Name)
		}
		visit, err := launch.Enter(request, j.Key)
		if err == nil {
			s.visit = visit
			return s.fromMount(visit.Mount)
		}
		if j.Attach || !errors.Is(err, mount.ErrRefused) && mount.Check(false) == nil {
			return err
		}
		j.Report.Say("starting with the secrets only, and no skills, context or logins: %v", err)
	}
	p, err := j.Open(*j.Source)
	if err != nil {
		return err
	}
	key, err := j.Key()
	if err != nil {
		return err
	}
	handout := secret.HandOut(p)
	if handout.Err != nil {
		return handout.Err
	}
	content := s.ownContent(handout, login.Secrets(p, key))
	if isAgent {
		if s.ownLocker, err = agent.NewLocker(content); err != nil {
			return err
		}
		s.locker = s.ownLocker.Dir
		go s.ownLocker.Answer(s.follow(&source.Loader{Spec: *j.Source, Key: key, NoSkills: true}, handout))
	}
	if err := s.read(content.Listing.Open(), nil); err != nil {
		return err
	}
	if !isAgent { // an agent's commands are masked by other processes
		s.AddBound(handout)
		s.renewer = viewOfLogins(p)
	}
	return nil
}

// viewOfLogins returns the view in which a command would come upon a login of p: the one
// that its link leads to, or else the nearest. It is empty if there is none.
func viewOfLogins(p *pack.Pack) string {
	logins := slices.DeleteFunc(slices.Clone(p.Credentials), func(c pack.Credential) bool { return c.Kind != pack.FileKind })
	if len(logins) == 0 {
		return ""
	}
	table, _ := mount.ReadTable() // a machine without one has no view
	for _, c := range logins {
		target, _ := os.Readlink(disk.ExpandHome(c.TargetPath))
		if at := slices.IndexFunc(table, func(m mount.Mount) bool { return strings.HasPrefix(target, m.Point+"/") }); at >= 0 {
			return table[at].Envo()
		}
	}
	if nearest, err := mount.Find(""); err == nil {
		return nearest.Envo()
	}
	return ""
}

// follow returns a function that brings the locker and the broker up to the source's newest
// version. If the source cannot be read, the values stay as they are.
func (s *supply) follow(loader *source.Loader, first secret.Handout) func() {
	var retired secret.Retired
	retired.After(first)
	var due time.Time
	return func() {
		start := time.Now()
		if start.Before(due) {
			return
		}
		changed, err := loader.Poll(context.Background())
		if changed {
			handout := secret.HandOut(loader.Pack)
			content := s.ownContent(handout, append(login.Secrets(loader.Pack, loader.Key), retired.After(handout)...))
			_ = s.ownLocker.Put(content) // the old values stay if this fails
		}
		// A source that is slow to say "nothing new" gets a twentieth of the time.
		if took := time.Since(start); took > 250*time.Millisecond && (err != nil || !changed) {
			due = time.Now().Add(20 * took)
		}
	}
}
