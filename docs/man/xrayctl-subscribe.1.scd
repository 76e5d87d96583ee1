xrayctl-subscribe(1)

# NAME

xrayctl-subscribe - print records or calls as they happen

# SYNOPSIS

*xrayctl subscribe* [_OPTIONS_] [*--* _CMD_ _ARGS_]

# DESCRIPTION

Prints each function entry, exit and event, or each call when it ends. A
thread's rows keep their order. Processes that start and end, gaps and muted
functions appear among them.

# OPTIONS

*--view* *records* | *calls*
	A call has its duration, self time, argument, callers, and the events that
	were logged during it. The default is *records*.

*--format* *text* | *json* | *msgpack* | *yaml* | *trace-event*
	*text* is for reading: it shortens long C++ names, stacks and payloads.
	*json* is one object a line, with nothing left out. *msgpack* is the
	daemon's frames as they came, and is refused on a terminal. *yaml* is what
	*llvm-xray convert* writes. *trace-event* is a timeline for Perfetto and
	chrome://tracing. Its slices nest, so a call that outlives the one below
	it, as in another coroutine, ends as *continued* and goes on in a new slice.

*--count* _N_
	Stops after this many records or calls.

*--no-symbolize*
	Shows functions by their ids.

# EXAMPLES

```
xrayctl subscribe -- ./app
xrayctl subscribe --view calls --filter 'duration > 5ms'
xrayctl subscribe --functions 'db::*' --format json --duration 10s
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
