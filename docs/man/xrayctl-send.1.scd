xrayctl-send(1)

# NAME

xrayctl-send - replay a trace into the running daemon

# SYNOPSIS

*xrayctl send* [*--instr-map* _FILE_] [*--dir* _DIR_] _TRACE_

# DESCRIPTION

Sends a stock XRay trace, FDR or basic mode, to *xrayd*(8). Those who subscribe
at that moment see it as a process that is marked as replayed, with each thread's
buffers in time order. _TRACE_ may be *-*, for standard input.

To view a trace yourself, give any viewing command *--file*, which needs no
running daemon.

# OPTIONS

*--instr-map* _FILE_
	The binary, map section or YAML map that names the trace's functions. By
	default _NAME.map.yaml_ beside _NAME.xray_.

*--dir* _DIR_
	The directory of the daemon's sockets.

# ENVIRONMENT

*TMPDIR*
	Where an FDR trace from a pipe is kept while its buffers are sorted. By
	default _/var/tmp_.

# EXIT STATUS

0 once the daemon has taken the whole trace, 1 on failure, 2 for wrong usage, and
3 if the trace is damaged and its readable part was sent.

# EXAMPLES

```
xrayctl send xray-log.server.Ab12Cd --instr-map ./server
```

# SEE ALSO

*xrayctl*(1), *xrayctl-dump*(1), *xrayctl-record*(1)
