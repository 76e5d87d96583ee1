xrayctl-ps(1)

# NAME

xrayctl-ps - list the processes that are connected to the daemon

# SYNOPSIS

*xrayctl ps* [_OPTIONS_]

# DESCRIPTION

Lists the connected processes that you may see: pid, parent, user, how many
functions are instrumented and how many are patched now, the records received and lost,
and the name. It patches nothing.

# OPTIONS

*--format* *text* | *json*
	*json* is a *process* row for each.

# EXAMPLES

```
xrayctl ps
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
