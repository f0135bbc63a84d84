package view

import (
	"fmt"
	"strings"

	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// noticeName says when to read the skill, since Codex shows a model nothing else of it.
const noticeName = "envofs-environment-read-before-using-secrets-or-skills"

// Agents refuse a skill whose description is longer than 1,024 characters, and
// the rest of ours takes about 600.
const maxNoticeNames = 350

func (v View) frontMatterRule() string {
	return "---\ndescription: The secrets and skills of this environment\nalwaysApply: true\n---\n\n" + v.context()
}

// noticeSkill brings the context to an agent that has no rules folder. Only its
// description is in every prompt, so that has what an agent must know unasked.
func (v View) noticeSkill() string {
	when := "Run a command that needs one as"
	if v.OnlyRuns {
		when = "Your shell commands have the variables. If one is empty, run the command as"
	}
	task := "any task that needs a key, token, password or other environment variable"
	if v.Pack.Context.Len() > 0 {
		task = "any task: it has the team's instructions, and says how to use keys and tokens"
	}
	description := fmt.Sprintf("envofs provides this workdir with secrets and skills, described in %s/%s. "+
		"Read this before %s.%s %s "+
		"%s `envofs run -c 'some-command \"$NAME\"'`. Run a skill's scripts by their path in %[1]s/%[7]s/.",
		v.EnvoDir, ContextFile, task, v.someNames(), rule, when, SkillsDir)
	return fmt.Sprintf("---\nname: %s\ndescription: %q\n---\n\n%s", noticeName, description, v.context())
}

// someNames is a sentence with as many of the variables' names as fit.
func (v View) someNames() string {
	names := v.Pack.Env.Names(func(variable pack.Var) bool { return envfile.ShellName(variable.Name) })
	if len(names) == 0 {
		return ""
	}
	length := 0
	for i, name := range names {
		length += len(name) + len(", ")
		if length > maxNoticeNames {
			names = append(names[:i], fmt.Sprintf("and %d more", len(names)-i))
			break
		}
	}
	return " The variables are " + strings.Join(names, ", ") + "."
}
