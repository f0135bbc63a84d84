package author

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/editor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

const editHeading = `# The variables of %v. Save and quit to make its next version. Comments are not kept.
# Delete a line to unset its variable. "${NAME}" follows another variable, and single quotes keep text as it is.
`

var errDiscarded = errors.New("your text is discarded")

// An edit is the variables of one environment, while they are in an editor.
type edit struct {
	job     *Job
	session *editor.Session
	// original has the Definition of each variable in the text as it first was.
	original map[string]string
	// known is original, but for the changes of others that the person has been told of.
	known map[string]string
}

// Edit shows the latest variables in the person's editor, and makes a version with
// what they change there. It returns nil if that is nothing. After a problem, which
// it passes to report, they can go back to their text. prepare gives the job its key.
func (j *Job) Edit(ctx context.Context, prepare func() error, report func(error)) (*Result, error) {
	if err := agent.Refuse("edit"); err != nil {
		return nil, err
	}
	if err := prepare(); err != nil {
		return nil, err
	}
	vars, err := j.latestVars(ctx)
	if err != nil {
		return nil, err
	}
	e := edit{job: j, original: definitions(vars), known: definitions(vars)}
	e.session, err = startEditor(j.Ref, vars)
	if err != nil {
		return nil, err
	}
	defer e.session.Close()
	for {
		if err := e.session.Run(ctx); err != nil {
			return nil, err
		}
		result, again, err := e.finishRound(ctx, report)
		if !again {
			return result, err
		}
	}
}

// latestVars returns the variables that Run would start from. It keeps no lock,
// since an editor may stay open for hours.
func (j *Job) latestVars(ctx context.Context) ([]pack.Var, error) {
	published, err := j.openPublished(ctx)
	if err != nil {
		return nil, err
	}
	bundle, err := lockBundle(j.Bundle)
	if err != nil {
		return nil, err
	}
	defer bundle.close()
	from, err := j.start(ctx, published, bundle)
	if err != nil {
		return nil, err
	}
	return from.draft.Vars, nil
}

func definitions(vars []pack.Var) map[string]string {
	byName := make(map[string]string, len(vars))
	for _, v := range vars {
		byName[v.Name] = v.Definition()
	}
	return byName
}

func startEditor(ref pack.Ref, vars []pack.Var) (*editor.Session, error) {
	var text, value crypto.Secret
	defer text.Close()
	defer value.Close()
	fmt.Fprintf(&text, editHeading, ref)
	for _, v := range vars {
		if v.Template != nil {
			envfile.WriteTemplate(&text, v.Name, v.Template)
		} else {
			value.Truncate(0)
			envfile.WriteSetting(&text, v.Name, v.Value.AppendTo(&value))
		}
	}
	return editor.Start("variables.env", text.Bytes())
}

// finishRound saves the text, or finds out whether the person wants to mend it.
func (e *edit) finishRound(ctx context.Context, report func(error)) (result *Result, again bool, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	result, err = e.save(ctx)
	if err == nil {
		return result, false, nil
	}
	report(err)
	if ctx.Err() == nil && editor.AskAgain(ctx) {
		return nil, true, nil
	}
	return nil, false, errDiscarded
}

// save makes a version with only the person's own changes, so that those of others stay.
func (e *edit) save(ctx context.Context) (*Result, error) {
	file, err := readEnvFile(e.session.Path, "the text", envfile.Read)
	if err != nil {
		return nil, err
	}
	vars := file.vars()
	if err := file.refusal(vars, ""); err != nil {
		return nil, err
	}
	changes := Changes{KeepAuth: true, shown: e.known}
	changes.Unset = pack.Env{Vars: vars}.Missing(slices.Sorted(maps.Keys(e.original)))
	changes.Vars = slices.DeleteFunc(vars, func(v pack.Var) bool { return v.Definition() == e.original[v.Name] })
	if len(changes.Vars)+len(changes.Unset) == 0 {
		return nil, nil
	}
	e.job.Changes, e.job.Notes = changes, nil
	file.noteRepeated(e.job.note)
	result, err := e.job.Run(ctx)
	if overtaken, is := errors.AsType[overtakenError](err); is {
		maps.Copy(e.known, overtaken)
	}
	return result, err
}

// An overtakenError has the Definition of each variable that someone else has
// changed while it was being edited. That of a removed one is empty.
type overtakenError map[string]string

func (e overtakenError) Error() string {
	return "while you were editing, someone else changed " + message.Some(slices.Sorted(maps.Keys(e)))
}

// checkNothingUndone stops an edit from replacing what its author has not seen.
func (c Changes) checkNothingUndone(d *pack.Draft) error {
	if c.shown == nil {
		return nil
	}
	latest, wanted, overtaken := definitions(d.Vars), definitions(c.Vars), overtakenError{}
	for _, name := range slices.AppendSeq(slices.Clone(c.Unset), maps.Keys(wanted)) {
		if now := latest[name]; now != c.shown[name] && now != wanted[name] {
			overtaken[name] = now
		}
	}
	if len(overtaken) == 0 {
		return nil
	}
	return message.WithHint(overtaken, "in your text, put the line back as it was to keep their change, or leave it to replace theirs")
}
