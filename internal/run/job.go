// Package run is `envofs run`, .envo/enter and an agent's shell command. Each is
// a Job: it gets the values from a source, a mount or a locker, decides what
// the command is given and what is masked, and has package supervise start it.
package run

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/supervise"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// A Job is one command to run with a pack's variables.
type Job struct {
	Args []string
	secret.Selection
	Mask MaskChoice
	// Agent treats the command as an agent, known or not.
	Agent  bool
	Report Reporter

	// Source is nil for the nearest mount or project file, at or above the current
	// directory. ProjectSource then gives that file's source.
	Source        *source.Spec
	ProjectSource func() (source.Spec, error)
	// These count only where the values come from a source.
	Key     launch.KeyFunc
	Open    func(source.Spec) (*pack.Pack, error)
	Attach  bool
	Secrets view.Mode

	// hooked is set for a command of an agent's that was handed to envofs, and
	// readsHook if that is a shell which would hand itself over again.
	hooked, readsHook bool
}

// A Reporter tells the user what does not stop a job.
type Reporter interface {
	Say(format string, args ...any)
	Error(error)
	Findings([]doctor.Check)
}

// ErrNoAgent is returned for a job with options that only an agent has use for.
var ErrNoAgent = errors.New("the command is no known agent")

// Run runs the job. It returns only if it fails, or had to stay as the
// command's parent. A Result comes with an error if output was lost.
func (j Job) Run() (supervise.Result, error) {
	if slices.ContainsFunc(j.Args, secret.HasReference) {
		j.Report.Say("{{secret:NAME}} stays as it is in arguments; write $NAME in a script, as in: envofs run -c 'command \"$NAME\"'")
	}
	agent.RejoinSession()
	var around surroundings
	if j.Source == nil {
		around.mount, around.err = launch.Find("")
		if j.Attach || j.Secrets != "" || around.projectIsNearest() {
			spec, err := j.ProjectSource()
			if err != nil {
				return supervise.Result{}, err
			}
			j.Source = &spec
		}
	}
	command := agent.Find(j.Args)
	return j.run(command, func(s *supply, session *agent.Session) error {
		var err error
		if j.Source == nil {
			err = s.fromSurroundings(around, session)
		} else {
			err = j.fromSource(s, j.isAgent(command), command.Harnesses())
		}
		if err != nil || s.view == "" {
			return err
		}
		return j.checkLogins(command, s.Items)
	})
}

// checkLogins refuses an agent that must not find its login, where the mount
// has linked that for the version on PATH. It warns of one that looks elsewhere.
func (j Job) checkLogins(command agent.Command, items []secret.Item) error {
	for _, h := range command.Harnesses() {
		if !slices.Contains(secret.Names(items, secret.Token), h.Name) {
			continue
		}
		if err := login.CheckLink(h.Name, command.Program(h.Name)); err != nil && login.CheckLink(h.Name, "") == nil {
			return fmt.Errorf("this agent must not get the pack's login: %w", err)
		}
		if variable := login.HiddenBy(h.Name); variable != "" {
			j.Report.Say("%s will not find the pack's login, since %s sends it to another directory; unset that variable", h.Name, variable)
		}
	}
	return nil
}

func (j Job) isAgent(command agent.Command) bool { return j.Agent || len(command.Harnesses()) > 0 }

// run is the part that `run`, `enter` and an agent's shell have in common. They
// differ in how they fill the supply.
func (j Job) run(command agent.Command, fill func(*supply, *agent.Session) error) (supervise.Result, error) {
	if !j.isAgent(command) && (len(j.Give) > 0 || j.Secrets != "" && !j.Attach) {
		return supervise.Result{}, ErrNoAgent
	}
	session, err := agent.CurrentSession()
	if err != nil {
		return supervise.Result{}, err
	}
	from := new(supply)
	defer func() {
		if err := from.close(); err != nil {
			j.Report.Error(err) // the status stays the command's
		}
	}()
	if err := fill(from, session); err != nil {
		return supervise.Result{}, err
	}
	var key *crypto.Key
	if j.Source != nil && from.visit == nil {
		key, _ = j.Key() // it has opened the source
	}
	from.AddOwn(key)

	process, masking, err := j.prepare(command, from, session)
	if err != nil {
		return supervise.Result{}, err
	}
	if from.visit != nil {
		for _, warning := range from.visit.Warnings {
			j.Report.Say("%s", warning)
		}
		j.Report.Findings(from.visit.Doctor.Checks)
	}
	if !from.needsParent() && !masking.Needed() {
		if !from.servesBroker() {
			return supervise.Result{}, process.Exec()
		}
		process.Brief = true // a binding must not make a short command much slower
	}
	if key != nil && from.ownLocker == nil {
		key.Close()
	}
	return process.Supervise(masking)
}

// prepare settles the arguments, the environment and the masking.
func (j Job) prepare(command agent.Command, from *supply, session *agent.Session) (supervise.Command, supervise.Masking, error) {
	var outer agent.Session
	if session != nil {
		outer = *session
	}
	if from.view != outer.View || from.locker != outer.Locker {
		outer.Assignments = nil // they refer to another environment's names
	}
	inherited, boundValues := secret.WithoutBound(os.Environ(), from.Items)
	to := secret.Recipient{Inherited: inherited, Given: secret.Given(inherited), IsAgent: j.isAgent(command)}
	items := secret.Bind(from.Items, secret.Selection{Only: outer.Only, Assignments: outer.Assignments})
	items = slices.Concat(items, boundValues, from.watchItems())
	if key := to.Inherited.Get(agent.LockerKeyVariable); key != "" {
		items = append(items, secret.Item{Kind: secret.Token, Name: agent.LockerKeyVariable, Value: []byte(key)})
	}
	index := secret.NewIndex(items)
	index.Items = append(items, secret.Outdated(index, to)...) // none of which is a variable
	items = index.Items
	if to.IsAgent {
		to.ModelVariables = modelVariables(command.Harnesses(), items)
	}
	to.Kept = slices.Concat(outer.Kept, j.Kept(to, index))
	env, err := j.Environment(to, index)
	if err != nil {
		return supervise.Command{}, supervise.Masking{}, err
	}
	if !j.hooked {
		j.noteOverridden(j.Overridden(to, index))
	}
	masking := j.Mask.masking(items, to.Inherited, env)
	if to.IsAgent || j.Attach {
		env = secret.WithGiven(env, index, slices.Concat(outer.Assignments, j.Assignments), to.Kept)
	}
	env = j.leadToBroker(env, from, items)
	if j.readsHook {
		env = agent.ForOwnShell(env)
	}
	if !to.IsAgent {
		if j.hooked && session != nil {
			env = session.Hook(env) // the pack may have a BASH_ENV of its own
		}
		return supervise.Command{Args: j.Args, Env: announce(masking, env, session != nil), Brief: j.hooked}, masking, nil
	}

	j.noteWithheld(command.Script(), env, items)
	started := j.sessionFor(from, outer)
	started.Kept = to.Kept
	for _, assignment := range j.Copies(env, index, to) {
		name, _, _ := strings.Cut(assignment, "=")
		env = env.Without(name)
		started.Assignments = append(started.Assignments, assignment)
	}
	if from.ownLocker != nil {
		env = env.With(agent.LockerKeyVariable, from.ownLocker.Key())
	}
	options := agent.Launch{Secrets: slices.DeleteFunc(slices.Sorted(maps.Keys(secret.Given(env))), func(name string) bool { return !envfile.ShellName(name) })}
	if from.visit != nil {
		options.SkillDirs = []string{filepath.Join(from.view, view.SkillsDir), filepath.Join(from.view, view.NoticeSkill)}
	}
	args := command.Args(options)
	return supervise.Command{Args: args, Env: started.Start(env, command, args)}, masking, nil
}

// modelVariables names what the agents read to reach their models. For an
// unknown one, that is the keys which the pack declares as a provider's.
func modelVariables(harnesses []harness.Harness, items []secret.Item) (names []string) {
	if len(harnesses) == 0 {
		return secret.Names(items, secret.Provider)
	}
	for _, h := range harnesses {
		names = append(names, h.ModelVariables...)
	}
	return names
}

func (j Job) noteOverridden(names []string) {
	if len(names) > 0 {
		j.Report.Say("the pack's value replaces the inherited one of %s; `--keep %s` lets that win", message.Some(names), names[0])
	}
}

// noteWithheld names the secrets that a script uses, and goes without because it starts an agent.
func (j Job) noteWithheld(script string, env proc.Environment, items []secret.Item) {
	if script == "" || j.Agent {
		return
	}
	secrets := secret.Names(items, secret.Secret)
	var names []string
	for _, match := range regexp.MustCompile(`\$\{?(\w+)`).FindAllStringSubmatch(script, -1) {
		if name := match[1]; slices.Contains(secrets, name) && env.Get(name) == "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		j.Report.Say("the script starts an agent, so it does not get %s; start the agent with a command of its own, or use `envofs run --give`", message.Some(names))
	}
}

// sessionFor returns the session of an agent that is started from a supply.
// outer is the session that this process is part of.
func (j Job) sessionFor(from *supply, outer agent.Session) agent.Session {
	session := agent.Session{View: from.view, Locker: from.locker, Only: outer.Only, Assignments: slices.Concat(outer.Assignments, j.Assignments)}
	session.Dir = outer.Dir
	if from.ownLocker != nil {
		session.Dir, _ = syscall.Getwd()
	}
	if j.Only != nil {
		session.Only = append(slices.Clone(j.Only), j.Give...)
	}
	return session
}
