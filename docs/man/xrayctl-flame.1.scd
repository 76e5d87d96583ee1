xrayctl-flame(1)

# NAME

xrayctl-flame - give the self time of each call path, or draw it

# SYNOPSIS

*xrayctl flame* [*--format* folded|svg|pprof] [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Adds up the self time of each call path, over all threads and processes, until
the source ends, *--duration* has passed or Ctrl-C is pressed. Only calls that
have ended count. Losses and muted functions are reported on standard error.

A function with no name goes by its id, such as *#7*. Where several programs
have that id, each is followed by its program: *#7 (server)*.

# OPTIONS

*--format* folded
	The default. A line for each path: its functions, outermost first and
	joined by semicolons, a space, and nanoseconds. *flamegraph.pl* and
	speedscope read this. A semicolon within a name becomes a colon.

*--format* svg
	A flame graph that needs no other file. Each frame has its whole name and
	its figures as a tooltip. In a browser a click zooms to a frame, and Esc
	zooms out; where scripts do not run it is a still picture. Losses are stated
	under the heading, and muted functions are grey and dashed.

*--format* pprof
	A gzipped profile for *pprof*, with the measures *wall* (elapsed self time)
	and *calls*. Losses and muted functions are stated in its comment. It is not
	written to a terminal.

It also takes the options that choose a source, functions, calls and an output
file: see *xrayctl*(1).

# EXAMPLES

```
xrayctl flame --duration 10s -o flame.svg
xrayctl flame -o app.pb.gz -- ./app && go tool pprof -top app.pb.gz
xrayctl flame --file trace.xray --instr-map ./server -o server.folded
```

# SEE ALSO

*xrayctl*(1), *xrayctl-graph*(1), *xrayctl-top*(1)
