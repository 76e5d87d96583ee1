#compdef xrayctl
# Completion for xrayctl. It reads the program's --help, so it knows every command and option.

local program=${~words[1]} help line name value i
local -a choices source specs
local -A actions=(DIR _directories FILE _files TRACE _files BEFORE _files AFTER _files
                  PID _pids GLOB '->function' SPEC '->function' FUNCTION '->function')

if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    choices=(${(f)"$($program --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\)  */\1:/p')"})
    _describe command choices
    return
fi

i=$words[(i)--]
if ((i < CURRENT)); then
    shift $i words
    ((CURRENT -= i))
    _normal
    return
fi

help=$($program $words[2] --help 2>/dev/null) || return 1
# An option that is too wide has its description on the next line.
for line in ${(f)${help//$'\n'${(l:28:)}/  }}; do
    [[ $line =~ '^  (-(.), |    )--([a-z-]+)( ([^ ]+))?  +(.*)' ]] || continue
    name=$match[3] value=$match[5]
    [[ $name == pid ]] && value=PID
    [[ $value == *'|'* ]] && actions[$value]="(${value//|/ })"
    line="[${match[6]//(#m)[][]/\\$MATCH}]${value:+:${value//:/\\:}:${actions[$value]:- }}"
    specs+=("*--$name${value:+=}$line" ${match[2]:+"-$match[2]${value:++}$line"})
done
for value in ${=${${help%%$'\n'*}#*OPTIONS]}%%\[*}; do
    specs+=(":$value:${actions[$value]:-_files}")
done

# Names come from the program that the line names, which is neither run nor attached to.
for ((i = 3; i < $#words; i++)); do
    value=${(Q)words[i + 1]}
    case $words[i] in
    --dir | --instr-map) source+=($words[i] ${value/#\~/$HOME}) ;;
    --dir=* | --instr-map=*) source+=(${(Q)words[i]}) ;;
    -p | --pid) source+=(--instr-map /proc/$value/exe) ;;
    --) source+=(--instr-map "$(whence -p -- $value)") && break ;;
    esac
done

local curcontext=$curcontext state state_descr expl
local -A opt_args
shift words
((CURRENT--))
_arguments -C -s $specs && return
[[ $state == function ]] || return 1
choices=(${(f)"$($program functions --format names --functions "${(Q)PREFIX}*" $source 2>/dev/null)"})
_wanted functions expl function compadd -a choices
