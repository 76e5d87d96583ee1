xrayctl-status(1)

# NAME

xrayctl-status - print the daemon's version and counters

# SYNOPSIS

*xrayctl status* [_OPTIONS_]

# DESCRIPTION

Prints the running daemon's version, protocol, pid, uptime and counters. Those
whose names end in *\_total* only grow. Root and the *admin_group* get the whole
daemon's; anyone else gets only what their own processes and subscribers did.

# OPTIONS

*--format* *text* | *json*
	*json* is one object, with a map called *counters*.

# EXAMPLES

```
xrayctl status --format json
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
