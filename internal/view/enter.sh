#!/bin/sh
# Usage: enter COMMAND [ARG...]
#
# Runs COMMAND with this environment's variables, where there is no envofs. In
# a container it first links the logins and skills into HOME.
#
# Any variable might be the caller's or the pack's, so this script sets its own
# only in subshells. A sandbox may lack even /dev/null.
set +aefuvx

say() { printf 'enter: %s\n' "$1" >&2; }

# find_view prints the directory that this script is served from. The "/." at
# the end marks the links that we make.
find_view() (
	self=$0
	[ -L "$self" ] && self=$(readlink -f -- "$self")
	case $self in /*) ;; *) self=./$self ;; esac
	cd -P "${self%/*}/" && printf '%s/.' "$PWD"
)

# check repeats those of the doctor's findings that hold in a container too.
# An expired login is no reason to stop, since the command may not need it.
check() (
	status=0 relevant=
	while IFS= read -r line; do
		case $line in
		'FAIL  the required key '* | 'FAIL  the credential of '*) status=3 relevant=yes ;;
		FAIL'  the token of '* | warn'  the token of '*) line="warn${line#????}" relevant=yes ;;
		'warn  left out of env.sh'* | 'warn  too long or with a NUL'*) relevant=yes ;;
		'      fix: '*) ;;
		*) relevant= ;;
		esac
		[ -z "$relevant" ] || printf '%s\n' "$line" >&2
	done <"$1/doctor" || exit 1
	exit "$status"
)

# furnish_home leaves the host alone, where nothing would ever undo the links.
furnish_home() {
	view=$1 unlinked=
	case $HOME in /*) ;; *) return ;; esac
	if is_hosts /proc/self/ns/mnt || is_hosts "$HOME"; then return; fi
	umask 077
	link_all
	[ -z "$unlinked" ] || say "not linked, since HOME is not writable there:$unlinked"
}

# is_hosts also holds when it cannot tell.
is_hosts() {
	[ -e "$1" ] || return 1
	id=$(stat -L -c %d:%i "$1") || return 0
	known_on_host "$id"
}

# prepare makes a directory below HOME, unless it is bound in from the host's.
prepare() {
	existing=$HOME/$1
	until [ -e "$existing/" ]; do existing=${existing%/*}; done
	is_hosts "$existing/" && return 1
	[ -d "$HOME/$1" ] || mkdir -p "$HOME/$1" 2>&-
	return 0
}

# drop_if_stale removes a link of ours that leads nowhere.
drop_if_stale() {
	[ -L "$1" ] && [ ! -e "$1" ] || return 0
	case $(readlink "$1") in */./secrets/auth/* | */./skills/*) rm -f "$1" 2>&- ;; esac
}

# link PATH TARGET succeeds if anything is there, even just before ln.
link() { [ -e "$1" ] || [ -L "$1" ] || ln -sn "$2" "$1" 2>&- || [ -L "$1" ]; }

# link_login PROVIDER DIRECTORY FILE PREFIX
link_login() {
	target=$view/secrets/auth/$1
	[ -e "$4$target" ] && target=$4$target
	prepare "$2" || return 0
	drop_if_stale "$HOME/$2/$3"
	link "$HOME/$2/$3" "$target" || unlinked="$unlinked $1"
}

# link_skills DIRECTORY
link_skills() {
	prepare "$1" || return 0
	for skill in "$HOME/$1"/*; do drop_if_stale "$skill"; done
	for skill in "$view"/skills/*; do
		link "$HOME/$1/${skill##*/}" "$skill" || { unlinked="$unlinked $1" && break; }
	done
}

# safe_command prints the command for eval, as references to the arguments. An
# agent gets the options that keep it from saving its environment to disk.
safe_command() {
	case ${1##*/}:$2:$# in
	sh:-*c:3 | bash:-*c:3 | dash:-*c:3 | zsh:-*c:3) safe_script "$3" && return ;;
	*) find_agent "$@" && printf '%s ' "$(references 1 "$at")" "$options" "$(references $((at + 1)) $#)" && return ;;
	esac
	echo '"$@"'
}

# safe_script is safe_command for a script that starts with plain words.
safe_script() {
	set -f
	# shellcheck disable=SC2086
	find_agent $1 || return
	rest=$1
	for word in $1; do
		rest=${rest#*"$word"} at=$((at - 1))
		[ "$at" -gt 0 ] || break
	done
	head=${1%"$rest"}
	case $head in *[\'\"\`\\#\;\&\|\<\>\(]*) return 1 ;; esac
	printf '%s' "$(references 1 2) '$head'\" $options\${3#'$head'}\""
}

# find_agent sets options, and at to the number of words that go before them.
find_agent() {
	at=0 state=start skip='' dashes=''
	for word; do
		at=$((at + 1))
		[ -n "$skip" ] && skip= && word= && continue
		case $state:$word in
		wrapper:-[uCs] | runner:-[pw] | runner:--package | runner:--registry | runner:--cache | runner:--prefix | runner:--workspace) skip=yes ;;
		runner:--) dashes= ;;
		start:exec | start:*=* | wrapper:[-0-9]* | wrapper:*=* | runner:-*) ;;
		npm:exec | npm:x) state=runner dashes='-- ' ;; # npm would take the options for its own
		bun:x | pnpm:dlx | pnpm:exec | yarn:dlx) state=runner ;;
		runner:?*@*) word=${word%@*} && break ;;
		runner:*) break ;;
		start:* | wrapper:*)
			word=${word##*/}
			case $word in
			env | nice | nohup | time | timeout | setsid | stdbuf) state=wrapper ;;
			npx | bunx | pnpx) state=runner ;;
			bun | npm | pnpm | yarn) state=$word ;;
			*) break ;;
			esac
			;;
		*) word= && break ;;
		esac
		word=
	done
	shift "$at"
	if [ -n "$dashes" ] && [ "$1" = -- ]; then
		at=$((at + 1)) dashes=
		shift
	fi
	options=$dashes$(precautions "$word" "$@")
	[ "$options" != "$dashes" ]
}

# references FIRST LAST prints "${FIRST}" ... "${LAST}".
references() (
	n=$1
	while [ "$n" -le "$2" ]; do
		printf '"%s{%d}" ' '$' "$n"
		n=$((n + 1))
	done
)

# has_flag FLAG ARG...
has_flag() {
	flag=$1
	shift
	for arg; do
		case $arg in --) break ;; "$flag" | "$flag"=*) return 0 ;; esac
	done
	return 1
}

# search NAME PATH prints where a program is.
search() (
	set -f
	IFS=:
	for dir in $2; do
		[ -f "${dir:-.}/$1" ] && [ -x "${dir:-.}/$1" ] && printf '%s' "${dir:-.}/$1" && exit
	done
	exit 1
)

# envofs defines known_on_host, link_all and precautions here.

[ "$1" = -- ] && shift
[ $# -gt 0 ] || { say "usage: enter COMMAND [ARG...]" && exit 2; }
eval "set -- $(safe_command "$@")"
set -- "$(find_view)" "$PATH" "$@"
[ -n "$1" ] || exit 1
check "$1" || exit
(furnish_home "$1")

# shellcheck source=/dev/null
. "$1/secrets/env.sh" || exit
unset ENVO_KEY ENVO_TOKEN

# A pack that sets PATH was written for some other machine, so ours comes after it.
if [ "$PATH" != "$2" ] && [ "$3" = "${3#*/}" ] && [ -z "$(search "$3" "$PATH")" ]; then
	set -- "$(search "$3" "$2" || printf '%s' "$3")" "$@"
	eval "exec \"\$1\" $(references 5 $#)"
fi
shift 2
exec "$@"
