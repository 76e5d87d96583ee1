xrayctl-stacks(1)

# NAME

xrayctl-stacks - show what each thread is in now

# SYNOPSIS

*xrayctl stacks* [*--pid* _N_] [_OPTIONS_]

# DESCRIPTION

Prints the state and the stack of every thread, outermost call first. It needs no
earlier tracing, so it explains a hang that began before anyone looked. Threads
with equal stacks are listed together. A call that the daemon saw begin has its
age before it.

It needs the right to *ptrace*(2) the process, and says what would give it. A
sleeping thread is usually not woken. Any other is stopped while its registers
and stack are copied, and its system call then goes on.

# OPTIONS

*-p*, *--pid* _N_
	This process, which need not be instrumented. No daemon is needed. Without
	it, all the processes that are connected to the daemon.

*--children*, *--unit* _NAME_, *--cgroup* _PATH_
	Each process of that service: see *xrayctl*(1).

*--format* *text* | *json*
	*json* is a *stack* row for each thread.

# EXAMPLES

```
xrayctl stacks
xrayctl stacks --pid 812 --format json
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
_/usr/share/doc/xrayd/stacks.md_ has the keys of a row, and the limits.
