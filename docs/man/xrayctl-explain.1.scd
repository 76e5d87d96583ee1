xrayctl-explain(1)

# NAME

xrayctl-explain - show where the time of a slow call went

# SYNOPSIS

*xrayctl explain* _FUNCTION_ [_OPTIONS_] [*--* _CMD_ _ARGS_]

# DESCRIPTION

Prints each slow call of the functions that match _FUNCTION_, a name or a glob,
with its callers and the tree of its callees. Calls of one function under one
parent are one line, events stand where they were logged, and text leaves out
what took under 1%. A function that is reached by a tail call is a callee. A
call inside another that matches is shown only in that one's tree.

Where it is known, the call and each line say how long the thread was running,
blocked, and waiting for a CPU. A wait is named by its system call and its file,
peer or lock, with the lock's holder. Root also learns who ended it. Lines with
*~* are functions that stack samples found within their caller's self time.

A call that is still running 1 s past the threshold is printed with where it is
now, and again when it ends. For a process that was stuck before this began, use
*xrayctl-stacks*(1).

On a running process *--budget* is 2% unless given. It never mutes _FUNCTION_.
The time of a muted callee is its caller's self time. With *--nats* calls have no
tree.

A name that matches nothing gets the nearest names, and exit status 2.

# OPTIONS

*--over* _T_
	Explains each call that takes longer, as it ends. Without it, the slowest
	call is explained when the source ends: for a running process after 5 s,
	or *--duration*.

*--count* _N_
	Stops after this many calls. Without *--over*, explains the _N_ slowest.

*--compare*
	Prints no calls, but at the end how the slow ones differ from the rest:
	where their extra time went, and the values that they share.

*--store* _FILE_, *--store-size* _SIZE_, *--store-age* _T_
	Also keeps each call in an SQLite file, for *xrayctl-history*(1). It takes
	256M at most, and keeps a call for 30d, unless these say otherwise.

*--format* *text* | *json* | *otlp* | *html*
	*json* has a *call* row for each, with the whole tree in *children*. *otlp*
	has OpenTelemetry spans, and *html* is one page that needs no server.

# EXAMPLES

```
xrayctl explain handle_request --over 20ms
xrayctl explain call --over 20ms --pid 812 --capture 'call(c->argv[0]->ptr:string)'
xrayctl explain 'db::*' --filter 'blocked > 5ms' --count 3 -- ./app
xrayctl explain parse --file app.812.xray --format json
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
