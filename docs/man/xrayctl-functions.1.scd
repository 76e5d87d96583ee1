xrayctl-functions(1)

# NAME

xrayctl-functions - list the functions that can be traced

# SYNOPSIS

*xrayctl functions* [_OPTIONS_] [*--* _CMD_ _ARGS_]

# DESCRIPTION

Lists each process's functions: id, whether it is patched now,
name, and source file and line where the binary has debug information. In a
binary with no sleds, one that cannot be traced has the reason, which JSON calls
*untraceable*. It patches nothing.

*--functions* and *--skip* show what they would choose in a view, and *--filter*
chooses processes. Given *--instr-map* alone, it lists a binary or a map without
running anything.

# OPTIONS

*--format* *text* | *json* | *names*
	*json* has whole names, and addresses. *names* has each name once, as the
	source spells it; the completion for bash and zsh uses it.

# EXAMPLES

```
xrayctl functions --filter 'process == "server"'
xrayctl functions --instr-map ./app --functions 'db::*'
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
