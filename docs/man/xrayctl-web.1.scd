xrayctl-web(1)

# NAME

xrayctl-web - serve a live dashboard to a browser

# SYNOPSIS

*xrayctl web* [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Prints a URL on standard output, and serves a dashboard there until it is
stopped. The page has the processes, a table of functions, the chosen
function's latency over time and its histogram, a flame graph, the slowest
calls as trees, the calls that are still running, events, and a filter box. It
announces hangs, compares slow calls with usual ones, and saves a call as a page.
It is built into *xrayctl*, and loads nothing from elsewhere.

What a tab shows, its filter included, is kept in its URL and changes nothing
in other tabs.

The dashboard stays up when a file or a command has ended.

The URL holds a token that is new each time. Whoever has it, and can reach the
port, sees what you may trace, under any filter.

# OPTIONS

*--listen* _HOST_:_PORT_
	Where to serve. The default is a free port of 127.0.0.1. An IPv6 address
	goes in brackets, an empty _HOST_ means every address, and port 0 means any
	that is free. Traffic is not encrypted, so prefer an SSH tunnel to an
	address that other machines can reach.

	A request's Host header must be *localhost*, a loopback address or _HOST_.
	Off loopback it may also be any address, or this machine's name.

It also takes the options that choose a source, functions and calls: see
*xrayctl*(1). *--budget* is 2% unless given.

# EXAMPLES

```
xrayctl web -- ./server
xrayctl web --file trace.xray --instr-map ./server
ssh -tL 8080:127.0.0.1:8080 HOST xrayctl web --listen 127.0.0.1:8080
```

# SEE ALSO

*xrayctl*(1), *xrayctl-top*(1), *xrayctl-flame*(1)
