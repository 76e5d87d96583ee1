xrayctl-record(1)

# NAME

xrayctl-record - save each process's records as a stock XRay trace

# SYNOPSIS

*xrayctl record* *-o* _DIR_ [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Subscribes, and for each process writes _NAME.PID.xray_, an FDR version 5 trace
that *llvm-xray* reads too, with its function names in _NAME.PID.map.yaml_,
and what its threads waited for in _NAME.PID.waits.jsonl_. It
lists each trace on standard output once that is complete, and never replaces
one.

Any viewing command reads a recording with *--file*, and gets the same records,
names, Unix times and gaps. The binary is not needed.

Records reach the disk at least once a second, so a recording can be read while
it runs, or after it was killed. If the disk fills up, recording stops with an
error, and what was written stays readable.

# OPTIONS

*-o*, *--output* _DIR_
	The directory to save into, which is created if need be.

It also takes the options that choose a source, functions and records:
see *xrayctl*(1).

# EXAMPLES

```
xrayctl record -o traces --duration 10s
xrayctl record -o traces -- ./server --port 8080
xrayctl account --file traces/server.4242.xray
```

# SEE ALSO

*xrayctl*(1), *xrayctl-snapshot*(1)
