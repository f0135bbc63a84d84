package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// ENVIRONMENT.md is part of every prompt, so its lists are cut short.
const (
	maxListed     = 150
	maxNameLength = 120
)

const rule = "Write `$NAME`, never a value. Never print a value, ask for one, or store one in a file."

// context returns ENVIRONMENT.md, which is written for the agent.
func (v View) context() string {
	var md strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&md, format+"\n\n", args...) }
	file := func(name string) string { return "`" + v.EnvoDir + "/" + name + "`" }
	m, env := v.Pack.Manifest, v.Pack.Env

	say("# Environment %s, version %d", message.ForMarkdown(m.Ref().String()), m.PackVersion)
	say("envofs mounts this environment read-only in %s.", file(""))

	say("## Secrets")
	if len(env.Vars) == 0 {
		say("There are none.")
	} else {
		say("These are environment variables: %s.", list(env.Names(func(pack.Var) bool { return true }), file("schema.json")))
	}
	if missing := env.Missing(m.RequiredKeys); len(missing) > 0 {
		say("Required, but missing: %s.", list(missing, file("doctor")))
	}
	fmt.Fprintf(&md, "- %s\n", rule)
	if len(env.Vars) > 0 {
		md.WriteString(v.howToUse())
		fmt.Fprintf(&md, "- Do not read `%s/` or %s: what you read is sent to the model and saved in the transcript.", EnvFileDir, file("secrets/"))
		if v.Secrets != Open {
			md.WriteString(` "Permission denied" there is deliberate. Do not work around it.`)
		}
		md.WriteString("\n- `<envofs:NAME>` in output is a masked value: the command had the real one. `{{secret:NAME}}` in a message is never replaced: use `$NAME`.\n")
		md.WriteString(v.standIns())
	}
	say("- If a variable or a login is missing, tell the user its name and the fix that %s gives.", file("doctor"))

	bundled, referenced := m.SkillNames(pack.Bundled), m.SkillNames(pack.Referenced)
	if len(bundled)+len(referenced) > 0 {
		say("## Skills")
	}
	if len(bundled) > 0 {
		say("In %s: %s.", file(SkillsDir+"/"), list(bundled, "that directory"))
		say("Run a skill's scripts by their path in %s. Through a link such as `.claude/skills/`, a script may not notice that it is the main program.", file(SkillsDir+"/"))
	}
	if len(referenced) > 0 {
		say("Named, but not included: %s.", list(referenced, file("state.json")))
	}

	say("## When something is wrong")
	fmt.Fprintf(&md, "Read %s. To move to the newest version, run `echo 1 > %s/control/refresh`.\n", file("doctor"), v.EnvoDir)
	if context := v.Pack.Context; context.Len() > 0 { // last, where its own Markdown can swallow nothing of ours
		md.WriteString("\n# The team's instructions\n\n")
		_, _ = io.Copy(&md, context.Reader()) // memory cannot fail to be read
		if !strings.HasSuffix(md.String(), "\n") {
			md.WriteByte('\n')
		}
	}
	return md.String()
}

// howToUse says how the agent's commands come by the values. One view can serve
// agents that were started in different ways, so it covers the other way too.
func (v View) howToUse() string {
	const run = "`envofs run -c 'some-command \"$NAME\"'`, with the single quotes"
	text := "- Run a command that needs one as " + run + ". " +
		"That is not needed if `envofs run` or `enter` started you, which sets `$ENVOFS_RUN`: your shell commands then have the variables. "
	if v.OnlyRuns {
		text = "- Your shell commands have these variables, so `$NAME` works as it is. If one is empty, run the command as " + run + ". " +
			"If it is empty there too, the user has not given it to you. "
	}
	return text + fmt.Sprintf("If `envofs` is not on PATH, it is %s. In a container, `%s/enter sh -c '…'` does the same.\n",
		message.ForMarkdown(message.ForShell(v.Program)), v.EnvoDir)
}

// standIns tells the agent where the variables that are bound can be used.
func (v View) standIns() string {
	var bound []string
	withStandIns := v.Handout.WithStandIns()
	for _, variable := range v.Pack.Env.Vars {
		if variable.Bound() {
			bound = append(bound, message.ForMarkdown(variable.Name)+" for "+message.ForMarkdown(variable.Hosts.String()))
		} else if slices.Contains(withStandIns, variable.Name) {
			bound = append(bound, message.ForMarkdown(variable.Name)+", which is built from such a variable")
		}
	}
	if len(bound) == 0 {
		return ""
	}
	if rest := len(bound) - maxListed; rest > 0 {
		bound = append(bound[:maxListed], fmt.Sprintf("and %d more", rest))
	}
	return "- These variables hold a stand-in, which works only in the headers or the query of an HTTPS request to its hosts: " + strings.Join(bound, "; ") + ". " +
		"envofs puts the real value in on the way, so keep the proxy and certificate variables that your commands have.\n"
}

func list(names []string, where string) string {
	var shown []string
	for _, name := range names[:min(len(names), maxListed)] {
		shown = append(shown, message.ForMarkdown(fmt.Sprintf("%.*s", maxNameLength, name)))
	}
	if rest := len(names) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("and %d more in %s", rest, where))
	}
	return strings.Join(shown, ", ")
}
