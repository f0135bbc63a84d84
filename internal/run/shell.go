package run

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/supervise"
)

// Hooked runs the shell that a hook has handed over. args are the shell's own,
// and have "-c", "--" and the script among them.
func Hooked(args []string, report Reporter) (supervise.Result, error) {
	at := slices.Index(args, "--") + 1
	if at == 0 || at == len(args) {
		return supervise.Result{}, errors.New("only an agent's shell has use for this command")
	}
	session, err := agent.CurrentSession()
	if err != nil {
		return supervise.Result{}, err
	}
	shell := supervise.Command{Args: args, Env: agent.ForOwnShell(os.Environ())}
	if session == nil {
		return supervise.Result{}, shell.Exec()
	}
	if session.Launches(args[at]) {
		shell.Args[at] = session.KeepHook(args[0], args[at])
		return supervise.Result{}, shell.Exec()
	}
	return agentsCommand(args, true, report)
}

// Prefixed runs what an agent has given its shell prefix. Only the model's
// commands get values.
func Prefixed(p agent.Prefixed, report Reporter) (supervise.Result, error) {
	if !p.ByModel {
		return supervise.Result{}, supervise.Command{Args: p.Args, Env: os.Environ()}.Exec()
	}
	return agentsCommand(p.Args, p.Shell, report)
}

// agentsCommand runs a command with the values of this moment, and masks its
// output. Where the values cannot be had, it runs without.
func agentsCommand(args []string, readsHook bool, report Reporter) (supervise.Result, error) {
	j := Job{Args: args, Selection: secret.Selection{Force: true}, Mask: MaskAlways, Report: report, hooked: true, readsHook: readsHook}
	return j.run(agent.Find(args), func(s *supply, session *agent.Session) error {
		err := errors.New("this shell is part of no `envofs run`")
		if session != nil {
			err = s.fromSession(*session)
		}
		if err != nil {
			hint := "the user starts the agent again with `envofs run`"
			if s.view != "" {
				hint = "the user brings the view back with `envofs up`, or starts the agent again with `envofs run`"
			}
			report.Error(message.WithHint(fmt.Errorf("this command gets no secrets: %w", err), "%s", hint))
			s.Set = new(secret.Set)
		}
		return nil
	})
}
