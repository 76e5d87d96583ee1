xrayctl-snapshot(1)

# NAME

xrayctl-snapshot - save the recent past, or the seconds around a call

# SYNOPSIS

*xrayctl snapshot* *-o* _DIR_ [*--last* _T_] [*--when* _EXPR_ [*--after* _T_]] [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Saves a stretch of the past as *xrayctl-record*(1) would. Each thread begins with
the calls that it already had open, so stacks are whole.

By default the past comes from the daemon's flight recorder, which *memory* under
*[recorder]* in *xrayd.conf*(5) turns on. It also holds processes that have ended.
*--filter* chooses among them, by *pid*, *ppid*, *uid*, *cgroup* and *process*.

With *--when* it needs no flight recorder. It waits for the first call that
matches, and saves that process's time around it.

With *--file* or a command, and no *--when*, it saves the end of each process.

# OPTIONS

*-o*, *--output* _DIR_
	The directory to save into, which is created if need be.

*--last* _T_
	How far back to go from now, from the end of the call that matched, or from
	the end of the process. By default 10s.

*--when* _EXPR_
	Wait for a call that matches this filter.

*--after* _T_
	With *--when*: how long to go on after that call has ended. By default 1s;
	it may be 0.

It also takes the options that choose a source and functions: see *xrayctl*(1).
The flight recorder keeps all functions.

# EXAMPLES

```
xrayctl snapshot --last 10s -o traces
xrayctl snapshot --when 'duration > 100ms' -o traces
xrayctl snapshot --last 2s -o traces -- ./crashes-eventually
```

# SEE ALSO

*xrayctl*(1), *xrayctl-record*(1), *xrayd.conf*(5)
