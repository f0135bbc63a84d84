package run

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// A Job is one command to run with a pack's variables.
type Job struct {
	Args []string
	Selection
	Mask MaskChoice
	// Agent treats the command as an agent, known or not.
	Agent  bool
	Report Reporter

	// Source is nil for the mount at or above the current directory. The fields
	// after it count only with one.
	Source  *source.Spec
	Key     launch.KeyFunc
	Open    func(source.Spec) (*pack.Pack, error)
	Attach  bool
	Secrets guard.Mode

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
func (j Job) Run() (Result, error) {
	if slices.ContainsFunc(j.Args, hasReference) {
		j.Report.Say("{{secret:NAME}} stays as it is in arguments; write $NAME in a script, as in: envofs run -c 'command \"$NAME\"'")
	}
	agent.RejoinSession()
	command := agent.Find(j.Args)
	return j.run(command, func(s *supply, session *agent.Session) error {
		var err error
		if j.Source == nil {
			err = s.fromSurroundings(session)
		} else {
			err = j.fromSource(s, j.isAgent(command), command.Harnesses())
		}
		if err != nil || s.view == "" {
			return err
		}
		return checkLogins(command, s.Items)
	})
}

// checkLogins refuses an agent that must not find its login, where the mount
// has linked that for the version on PATH.
func checkLogins(command agent.Command, items []secret.Item) error {
	for _, h := range command.Harnesses() {
		if !slices.Contains(secret.Names(items, secret.Token), h.Name) {
			continue
		}
		if err := login.CheckLink(h.Name, command.Program(h.Name)); err != nil && login.CheckLink(h.Name, "") == nil {
			return fmt.Errorf("this agent must not get the pack's login: %w", err)
		}
	}
	return nil
}

func (j Job) isAgent(command agent.Command) bool { return j.Agent || len(command.Harnesses()) > 0 }

// run is the part that `run`, `enter` and an agent's shell have in common. They
// differ in how they fill the supply.
func (j Job) run(command agent.Command, fill func(*supply, *agent.Session) error) (Result, error) {
	if !j.isAgent(command) && (len(j.Give) > 0 || j.Secrets != "" && !j.Attach) {
		return Result{}, ErrNoAgent
	}
	session, err := agent.CurrentSession()
	if err != nil {
		return Result{}, err
	}
	from := new(supply)
	defer func() {
		if err := from.close(); err != nil {
			j.Report.Error(err) // the status stays the command's
		}
	}()
	if err := fill(from, session); err != nil {
		return Result{}, err
	}
	var key *crypto.Key
	if j.Source != nil && from.visit == nil {
		key, _ = j.Key() // it has opened the source
	}
	from.AddOwn(key)

	process, masking, err := j.prepare(command, from, session)
	if err != nil {
		return Result{}, err
	}
	if from.visit != nil {
		for _, warning := range from.visit.Warnings {
			j.Report.Say("%s", warning)
		}
		j.Report.Findings(from.visit.Doctor.Checks)
	}
	if !from.needsParent() && !masking.Needed() {
		return Result{}, process.Exec()
	}
	if key != nil && from.ownLocker == nil {
		key.Close()
	}
	return process.Supervise(masking)
}

// prepare settles the arguments, the environment and the masking.
func (j Job) prepare(command agent.Command, from *supply, session *agent.Session) (Command, Masking, error) {
	var outer agent.Session
	if session != nil {
		outer = *session
	}
	if from.view != outer.View || from.locker != outer.Locker {
		outer.Assignments = nil // they refer to another environment's names
	}
	to := recipient{inherited: os.Environ(), given: givenIn(os.Environ()), isAgent: j.isAgent(command)}
	items := bind(from.Items, outer)
	items = append(items, outdated(items, to.inherited, to.given)...)
	if to.isAgent {
		to.modelVariables = modelVariables(command.Harnesses(), items)
	}
	env, err := j.environment(to, items)
	if err != nil {
		return Command{}, Masking{}, err
	}
	masking := j.Mask.masking(items, to.inherited, env)
	if to.isAgent || j.Attach {
		env = withGiven(env, items, slices.Concat(outer.Assignments, j.Assignments))
	}
	if j.readsHook {
		env = agent.ForOwnShell(env)
	}
	if !to.isAgent {
		if j.hooked && session != nil {
			env = session.Hook(env) // the pack may have a BASH_ENV of its own
		}
		return Command{Args: j.Args, Env: masking.announce(env, session != nil), Brief: j.hooked}, masking, nil
	}

	j.noteWithheld(command.Script(), env, items)
	started := j.sessionFor(from, outer)
	for _, assignment := range j.copiesOfSecrets(env, items, to) {
		name, _, _ := strings.Cut(assignment, "=")
		env = env.Without(name)
		started.Assignments = append(started.Assignments, assignment)
	}
	if from.ownLocker != nil {
		env = env.With(agent.LockerKeyVariable, from.ownLocker.Key())
	}
	options := agent.Launch{Secrets: slices.DeleteFunc(strings.Fields(env.Get(givenVariable)), func(name string) bool { return !envfile.ShellName(name) })}
	if from.visit != nil {
		options.SkillDirs = []string{filepath.Join(from.view, view.SkillsDir), filepath.Join(from.view, view.NoticeSkill)}
	}
	args := command.Args(options)
	return Command{Args: args, Env: started.Start(env, command, args)}, masking, nil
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

// noteWithheld names the secrets that a script uses, and goes without because it starts an agent.
func (j Job) noteWithheld(script string, env proc.Environment, items []secret.Item) {
	if script == "" || j.Agent {
		return
	}
	byName := variablesOf(items)
	var names []string
	for _, match := range regexp.MustCompile(`\$\{?(\w+)`).FindAllStringSubmatch(script, -1) {
		if name := match[1]; byName[name].Kind == secret.Secret && env.Get(name) == "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		j.Report.Say("the script starts an agent, so it does not get %s; start the agent with a command of its own, or use `envofs run --give`", english.Some(names))
	}
}
