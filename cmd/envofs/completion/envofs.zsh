#compdef envofs
_envofs() {
	local -a found
	found=(${(f)"$(envofs _complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then
		found=(${${found%$'\t'}/$'\t'/:})
		_describe envofs found
	else
		compset -P '--[^=]#='
		_files
	fi
}
if [[ $funcstack[1] == _envofs ]]; then _envofs "$@"; else compdef _envofs envofs; fi
