# shellcheck shell=bash
_envofs() {
	local line=${COMP_LINE:0:COMP_POINT} words word kept
	# COMP_WORDS splits --flag=value in three.
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	kept=${words[-1]%"$2"} # what readline will not replace
	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		COMPREPLY+=("${word#"$kept"}")
	done < <(envofs _complete -- "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _envofs envofs
