# Completion for xrayctl. It reads the program's --help, so it knows every command and option.

_xrayctl_reply() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

# Completes a function's name: from the program that the line names, or else from the daemon.
# It never runs that program or attaches to it.
_xrayctl_function() {
    local word=$1 typed=$1 source=() names i
    for ((i = 2; i + 1 < ${#COMP_WORDS[@]}; i++)); do
        local value=${COMP_WORDS[i + 1]}
        [[ $value == = ]] && value=${COMP_WORDS[i + 2]}
        case ${COMP_WORDS[i]} in
        --dir | --instr-map) source+=("${COMP_WORDS[i]}" "${value/#\~/$HOME}") ;;
        -p | --pid) source+=(--instr-map "/proc/$value/exe") ;;
        --) source+=(--instr-map "$(type -P -- "$value")") && break ;;
        esac
    done
    # Bash splits db::get at the colons, and replaces only what follows them.
    [[ ${COMP_LINE:0:COMP_POINT} =~ [[:alnum:]_]+:[[:alnum:]_:]*$ ]] && typed=${BASH_REMATCH[0]} &&
        word=${typed##*:}
    names=$("$program" functions --format names --functions "$typed*" "${source[@]}" 2>/dev/null |
        grep -x '[[:alnum:]_:]*')
    _xrayctl_reply -W "$names" -- "$typed"
    COMPREPLY=("${COMPREPLY[@]#"${typed%"$word"}"}")
}

# Completes the value of option $2, if help text $1 says that it takes one.
_xrayctl_value() {
    local pattern=" $2(, --[a-z-]+)? ([^ ]+)"
    [[ $(grep '^ *-' <<<"$1" | sed -E 's/^ +/ /; s/  .*//') =~ $pattern ]] || return 1
    local value=${BASH_REMATCH[2]%%$'\n'*}
    [[ $2 == -p || $2 == --pid ]] && value=PID
    case $value in
    PID) _xrayctl_reply -W "$(cd /proc && echo [0-9]*)" -- "$3" ;;
    '') return 1 ;;
    GLOB | SPEC) _xrayctl_function "$3" ;;
    *'|'*) _xrayctl_reply -W "${value//|/ }" -- "$3" ;;
    DIR) compopt -o dirnames 2>/dev/null ;;
    FILE | TRACE) compopt -o default 2>/dev/null ;;
    esac
    return 0
}

_xrayctl() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]}
    local option=${COMP_WORDS[COMP_CWORD - 1]} help i
    COMPREPLY=()

    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 == COMP_CWORD)) && _xrayctl_reply -c -- "$word"
        compopt -o default 2>/dev/null
        return 0
    done
    if ((COMP_CWORD == 1)) || [[ $option == help ]]; then
        help=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
        _xrayctl_reply -W "$help --help --version" -- "$word"
        return 0
    fi

    # Bash splits --format=json at the equals sign.
    [[ $word == = ]] && word=
    [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ $word == :* || $option == :* ]]; then
        _xrayctl_function "$word"
        return 0
    fi
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
    [[ $option =~ ^-[a-z-]+$ ]] && _xrayctl_value "$help" "$option" "$word" && return 0
    if [[ $word == -* ]]; then
        _xrayctl_reply -W "$(sed -n 's/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p' <<<"$help")" -- "$word"
    elif [[ ${help%%$'\n'*} == *' FUNCTION'* ]]; then
        _xrayctl_function "$word"
    else
        compopt -o default 2>/dev/null
    fi
    return 0
}

complete -F _xrayctl xrayctl
