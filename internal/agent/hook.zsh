# The .zshenv of an agent that envofs has started. It hands each `zsh -c` of the
# agent's to envofs, which runs it again with the values and masks its output.
if [[ -n ${ENVOFS_STARTED-} ]]; then
	unset ENVOFS_STARTED
elif [[ -n ${ZSH_EXECUTION_STRING+set} && -x ${ENVOFS_PROGRAM-} ]] && {
	# An agent with a shell prefix sends its commands through that. Inside a
	# command, only the shells of yet another agent are taken.
	[[ -z ${ENVOFS_COMMAND-}@PREFIX_MARKERS@ ]] || [[ -r /proc/$PPID/comm && " @PROCESSES@ " == *" $(</proc/$PPID/comm) "* ]]
}; then
	shell=${ZSH_ARGZERO#-}
	[[ ! -e /proc/$$/exe ]] || shell=${${:-/proc/$$/exe}:A}
	set -- -c -- "$ZSH_EXECUTION_STRING" "$ZSH_ARGZERO" "$@"
	for option in $(setopt); do set -- -o $option "$@"; done
	exec "$ENVOFS_PROGRAM" @SHELL_COMMAND@ "$shell" "$@"
fi

# The user's own files are read from the user's own ZDOTDIR.
envofs_hooks=$ZDOTDIR
if [[ -n ${ENVOFS_OWN_ZDOTDIR-} ]]; then ZDOTDIR=$ENVOFS_OWN_ZDOTDIR; else unset ZDOTDIR; fi
[[ ! -e ${ZDOTDIR:-$HOME}/.zshenv ]] || . "${ZDOTDIR:-$HOME}/.zshenv"
# A script that starts the agent reads no other file, and has to pass the hook on.
[[ -o login || -o interactive || -n ${ENVOFS_COMMAND-} ]] || export ZDOTDIR=$envofs_hooks
unset envofs_hooks
