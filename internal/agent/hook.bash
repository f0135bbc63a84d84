# shellcheck shell=bash
# BASH_ENV of an agent that envofs has started. It hands each `bash -c` of the
# agent's to envofs, which runs it again with the values and masks its output.
{
	envofs_takes() {
		[[ -n ${BASH_EXECUTION_STRING+set} && -x ${ENVOFS_PROGRAM-} ]] || return
		# An agent with a shell prefix sends its commands through that.
		# shellcheck disable=SC2157 # envofs fills in the markers
		[[ -n ${ENVOFS_COMMAND-} || -n @PREFIX_MARKERS@ ]] || return 0
		# Inside a command, only the shells of yet another agent are taken.
		local parent
		read -r parent <"/proc/$PPID/comm" && [[ " @PROCESSES@ " == *" $parent "* ]]
	}
	if [[ -n ${ENVOFS_STARTED-} ]]; then
		# shellcheck source=/dev/null
		[[ $ENVOFS_STARTED != login ]] || { . /dev/fd/199; exec 199<&-; }
		unset ENVOFS_STARTED
	elif envofs_takes; then
		unset -f envofs_takes
		set -- -c -- "$BASH_EXECUTION_STRING" "$0" "$@"
		IFS=:
		for option in $SHELLOPTS; do set -- -o "$option" "$@"; done
		for option in $BASHOPTS; do [[ $option == login_shell ]] || set -- -O "$option" "$@"; done
		# The profile has run by now. What it defined is handed on, so that it runs once.
		if shopt -q login_shell && [[ -d /dev/fd/ ]]; then
			exec 199< <(shopt -p; declare -f)
			export ENVOFS_STARTED=login
		fi
		exec "$ENVOFS_PROGRAM" @SHELL_COMMAND@ "$BASH" "$@" 2>&198 198>&-
	fi
	unset -f envofs_takes
} 198>&2 2>/dev/null # keeps all this out of a trace

# The user's own BASH_ENV, which bash would expand like this too.
${ENVOFS_OWN_BASH_ENV:+eval "[[ ! -e \"$ENVOFS_OWN_BASH_ENV\" ]] || . \"$ENVOFS_OWN_BASH_ENV\""}
