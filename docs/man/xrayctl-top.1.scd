xrayctl-top(1)

# NAME

xrayctl-top - watch where the time goes

# SYNOPSIS

*xrayctl top* [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Shows a live table of functions: each one's share of all self time, its self
and total time, its calls, its calls per second in the latest interval, and
the median, 99th percentile and maximum of its durations, and how much of its
total was running, blocked, and waiting for a CPU (PREEMPT). A narrow terminal
gets fewer columns. The line below the summary shows the filter, the functions
that the budget has muted, and any losses.

When a file or a command has ended, the table stays until you quit. A command
gets no keyboard input, and the last 64 KiB that it wrote to the terminal are
shown afterwards.

# OPTIONS

*--sort* self|total|calls|rate|p50|p99|max|running|blocked|preempted|name
	The column to sort by at first. The default is *self*.

It also takes the options that choose a source, functions and calls: see
*xrayctl*(1). *--budget* is 2% unless given.

# KEYS

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*, *Home*, *End*
	Move.

*Enter*
	Open a function: its callers, its callees, and its five slowest recent
	calls with their stacks, arguments and events. On a caller or callee, open
	that one. On a slow call, show or hide its tree, as *xrayctl-explain*(1) has it.

*Esc*
	Go back to the table, or clear the search.

*Left*, *Right*, *s*
	Sort by the column before, or after.

*t*
	Sort by total time, or by self time again.

*/*
	Show only the functions whose names contain a text, in any letter case.

*f*
	Edit the filter, and count afresh with it. A file is read again.

*p*
	Pick one process, or all.

*w*
	Show the latest interval alone, or everything since the start.

*r*
	Start counting again.

*Space*
	Pause the table, or resume. Counting goes on.

*?*
	List the keys.

*q*
	Quit.

# ENVIRONMENT

*NO_COLOR*
	If set and not empty, no colours are used.

# EXAMPLES

```
xrayctl top
xrayctl top --sort p99 --functions 'db::*' -- ./server
```

# SEE ALSO

*xrayctl*(1), *xrayctl-account*(1), *xrayctl-flame*(1)
