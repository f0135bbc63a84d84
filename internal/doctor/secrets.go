package doctor

import (
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

func (f Facts) checkKeys(r *Report) {
	env, required := f.Pack.Env, slices.Sorted(slices.Values(f.Pack.Manifest.RequiredKeys))
	missing := env.Missing(f.Pack.Manifest.RequiredKeys)
	switch {
	case len(required) == 0 || len(missing) > 0:
		r.add(OK, "secrets", "%s", message.Count(len(env.Vars), "variable"))
	default:
		r.add(OK, "secrets", "%s, with all that are required", message.Count(len(env.Vars), "variable"))
	}
	for _, name := range missing {
		r.add(Fail, "required-key", "the required key %s is missing", name).Hint = f.howToChange("--set " + message.ForShell(name))
	}
	for _, v := range env.Vars {
		if _, isRequired := slices.BinarySearch(required, v.Name); isRequired && v.Value.Len() == 0 {
			r.add(Warn, "empty-key", "the required key %s is empty", v.Name).Hint = f.howToChange("--set " + v.Name)
		}
	}
}

const shellValues, dockerValues = "shell-values", "docker-values"

func (f Facts) checkValues(r *Report) {
	env := f.Pack.Env
	warn := func(id string, names []string, problem, fix string) {
		if len(names) > 0 {
			r.add(Warn, id, "%s: %s", problem, message.Some(names)).Hint = fix
		}
	}
	if len(env.BadLines) > 0 {
		r.add(Warn, "bad-lines", "lines of the env file that are not NAME=value, and are ignored: %s", message.Some(env.BadLines)).
			fix("put quotes around a value of several lines, and pack again")
	}
	warn("repeated-keys", env.Repeated, "assigned more than once, and the last value counts", "remove the earlier lines, and pack again")
	warn("undeliverable", env.Names(func(v pack.Var) bool { return v.Undeliverable }),
		"too long or with a NUL, so no process can receive", "read such a value from its file in secrets/keys")
	warn("shell-names", env.Names(func(v pack.Var) bool { return !envfile.ShellName(v.Name) }),
		"left out of env.sh, since a shell cannot hold the name", "`envofs run -- COMMAND` passes every name")
	warn(shellValues, env.Names(func(v pack.Var) bool { return v.ShellMisreads && envfile.ShellName(v.Name) }),
		"a shell that sources the env file would misread", "use `envofs run`, or outside an agent source secrets/env.sh instead")
	warn(dockerValues, env.Names(func(v pack.Var) bool { return v.DockerMisreads }),
		"`docker --env-file` would misread", "bind the view and start the container through .envo/enter")
	warn("loader-names", env.Names(func(v pack.Var) bool { return changesLoading(v.Name) }),
		"these change what programs load or run", "keep them only if you trust the pack's author with your commands")
}

func changesLoading(name string) bool {
	switch name {
	case "PATH", "BASH_ENV", "ENV", "IFS", "SHELLOPTS", "PS4", "PROMPT_COMMAND", "ZDOTDIR", "GCONV_PATH",
		"NODE_OPTIONS", "NODE_PATH", "BUN_OPTIONS", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP",
		"PERL5OPT", "PERL5LIB", "RUBYOPT", "RUBYLIB", "JAVA_TOOL_OPTIONS", "CLASSPATH",
		"GIT_SSH_COMMAND", "GIT_EXEC_PATH", "GIT_CONFIG_COUNT",
		"LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT":
		return true
	}
	return strings.HasPrefix(name, "DYLD_")
}
