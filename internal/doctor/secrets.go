package doctor

import (
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

func (f Facts) checkKeys(r *Report) {
	env, required := f.Pack.Env, slices.Sorted(slices.Values(f.Pack.Manifest.RequiredKeys))
	missing := env.Missing(f.Pack.Manifest.RequiredKeys)
	count := r.add(OK, "secrets", "%s", message.Count(len(env.Vars), "variable"))
	if len(required) > 0 && len(missing) == 0 {
		count.Message += ", with all that are required"
	}
	if own := env.Names(func(v pack.Var) bool { return v.Own }); len(own) > 0 {
		r.add(OK, "own", "this machine's own, from `envofs pack --mine`: %s", message.Some(own))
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
	if len(env.BadLines) > 0 {
		r.add(Warn, "bad-lines", "lines of the env file that are not NAME=value, and are ignored: %s", message.Some(env.BadLines)).
			fix("put quotes around a value of several lines, and pack again")
	}
	r.addList(Warn, "repeated-keys", env.Repeated, "assigned more than once, and the last value counts", "remove the earlier lines, and pack again")
	r.addList(Warn, "undeliverable", env.Names(func(v pack.Var) bool { return v.Undeliverable }),
		"too long or with a NUL, so no process can receive", "read such a value from its file in secrets/keys")
	r.addList(Warn, "shell-names", env.Names(func(v pack.Var) bool { return !envfile.ShellName(v.Name) }),
		"left out of env.sh, since a shell cannot hold the name", "`envofs run -- COMMAND` passes every name")
	r.addList(Warn, shellValues, env.Names(func(v pack.Var) bool { return v.ShellMisreads && envfile.ShellName(v.Name) }),
		"a shell that sources the env file would misread", "use `envofs run`, or outside an agent source secrets/env.sh instead")
	r.addList(Warn, dockerValues, env.Names(func(v pack.Var) bool { return v.DockerMisreads }),
		"`docker --env-file` would misread", "bind the view and start the container through .envo/enter")
	r.addList(Warn, "loader-names", env.Names(func(v pack.Var) bool { return changesLoading(v.Name) }),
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

const dynamicBuild = "dynamic-build"

func (f Facts) checkGuard(r *Report) {
	if e := f.LastRefused; e != nil {
		refusal := r.add(Warn, "guard", "%s (pid %d) was refused %s at %s, because %s", e.Program, e.PID, e.File, timestamp(e.Time), e.Refusal)
		refusal.fix("give a command the values with `envofs run -c %s`", message.ForShell(`command "$NAME"`))
		if f.hasLinkedEnvFile() { // the command may well have been started that way
			refusal.Hint = "if it followed the linked env file, " + deleteTheLink
		}
	}
	if f.Dynamic {
		r.add(Warn, dynamicBuild, "this envofs is not a static build, so .envo/enter runs only in an image that has the same C library").
			fix("install a release, or build with CGO_ENABLED=0, and mount again")
	}
	if crypto.LockRefused() {
		r.add(Warn, "memory", "the kernel would not lock all secrets in memory, so one that is open could be swapped out").
			fix("raise the limit with `ulimit -l 8192`, and mount again")
	}
}
