function __envofs_candidates
    set -l words (commandline -opc) "$(commandline -ct)"
    envofs _complete -- $words[2..] 2>/dev/null | string match -r '.+'
end
complete -c envofs -f -n '__envofs_candidates >/dev/null' -a '(__envofs_candidates)'
