xrayctl(1)

# NAME

xrayctl - watch the functions of running programs

# SYNOPSIS

*xrayctl* _COMMAND_ [_OPTIONS_] [*--* _CMD_ _ARGS_]

*xrayctl* *--help* | *--version*

# DESCRIPTION

*xrayctl* shows what running programs are doing. While a view is open, each
function's entry and exits are patched, which means rewritten to record each call.
Each command has a page of its own; this one has what they share.

*xrayctl-explain*(1)
	Where the time of a slow call went.

*xrayctl-history*(1)
	Finds the slow calls that *explain --store* has kept, and sums them up.

*xrayctl-subscribe*(1)
	Records or calls, as they happen.

*xrayctl-account*(1)
	Each function's count and times.

*xrayctl-top*(1), *xrayctl-web*(1)
	The same, live, in a terminal or a browser.

*xrayctl-stacks*(1)
	What each thread is in now.

*xrayctl-flame*(1), *xrayctl-graph*(1)
	Flame graphs and call graphs.

*xrayctl-diff*(1)
	What has changed between two runs.

*xrayctl-record*(1), *xrayctl-snapshot*(1)
	Saves traces: from now on, or from the recent past.

*xrayctl-send*(1), *xrayctl-dump*(1)
	Replays a trace into the daemon, or prints its raw records.

*xrayctl-metrics*(1), *xrayctl-forward*(1)
	Statistics for Prometheus, and frames for NATS.

*xrayctl-ps*(1), *xrayctl-functions*(1), *xrayctl-status*(1)
	Who is connected, what can be traced, and the daemon's counters.

# SOURCES

A viewing command reads from the running *xrayd*(8) unless it is given another
source. If that daemon goes away, the view reports a *disconnected* gap and
subscribes again when it is back.

*--* _CMD_ _ARGS_
	Runs the command and its children under a private daemon, and loses
	nothing. A program that is not linked with the producer library has it
	preloaded, which needs a dynamically linked binary.

	While results go to a standard output that is not a terminal, the command's
	own standard output goes to standard error. The view lasts until the command
	and its traced children have ended. If the view ends first, the command gets
	SIGTERM.

*-p*, *--pid* _N_
	That process alone, until it ends. If it is not connected, *xrayctl* loads
	the producer library into it, with a private daemon if none runs. That needs
	the right to *ptrace*(2) it. Where
	it cannot work, nothing is changed and the message says what to do. See
	_/usr/share/doc/xrayd/attach.md_.

*--children*
	With *--pid*: its descendants too, present and future, until the last ends.
	With *--* _CMD_: also the programs that it starts, if they have no sleds.

*--unit* _NAME_, *--cgroup* _PATH_
	Every process of a systemd unit or a control group, present and future,
	through restarts. _NAME_ may be a glob.

*--file* _TRACE_
	Reads an XRay trace, binary or in YAML, or standard input for *-*.
	Several traces, as in
	*--file a.xray b.xray*, are one source. A folder stands for the files in it
	that are named _\*.xray_ or _xray-log.\*_. A long read shows its progress if
	standard error is a terminal.

*--instr-map* _FILE_
	The binary or YAML map that names the trace's functions. _NAME.map.yaml_
	beside _NAME.xray_ is found without it.

*--nats* _URL_
	What *xrayctl-forward*(1) publishes from many hosts. *--filter*,
	*--functions* and *--skip* then choose among that.

# OPTIONS

*--functions* _GLOB_, *--skip* _GLOB_
	Traces only these functions, or leaves these out. Both may be repeated. The
	rest stay unpatched, and cost nothing. Events arrive whatever the set.

*--library* _GLOB_
	Also traces the loaded libraries whose file name or soname matches. May be
	repeated. A function that is named with no wildcard is looked for in all of them.

*--filter* _EXPR_
	Keeps the rows that match, as in *'function ~ "db::\*" && duration > 5ms'*.
	_/usr/share/doc/xrayd/filters.md_ has the language.

*--capture* _FUNCTION_[(_EXPR_, ...)]
	Reads arguments and results by name, in a program built with *-g*. _EXPR_
	is a parameter, a path such as *request->path* or *argv[1]*, or *return*;
	*:string* after it reads a pointer as text. _FUNCTION_ alone gives them all.
	It may be repeated. A program that xrayctl did not start or attach to must
	have *XRAYD_CAPTURE=1* in its environment. _/usr/share/doc/xrayd/capture.md_
	has the rest.

*--duration* _T_
	Stops after this long. The units are *ns*, *us* or *µs*, *ms*, *s*, *m* or
	*min*, and *h*, as in filters; a bare number is seconds.

*--budget* _PERCENT_ | *off*
	When tracing costs a live process more than this share of its CPU time,
	mutes its hottest, shortest functions, and reports which. It tries them
	again every few seconds, and never mutes one that was named in full.

*--interval* _T_
	How often live statistics are refreshed. The default is 1s.

*--format* _FORMAT_
	One of those on the command's page. Without it, the ending of *-o* decides:
	_.json_, _.jsonl_, _.csv_, _.yaml_, _.msgpack_, _.svg_, _.folded_, _.dot_, or
	_.pb.gz_ and _.pprof_. Also _.html_, _.ndjson_, _.yml_, _.collapsed_, _.gv_ and
	_.pprof.gz_. An ending that the command cannot write gets a warning,
	and the command's first format.

*-o*, *--output* _FILE_
	Writes the results to this file. Messages always go to standard error.

*--dir* _DIR_
	The directory of the running daemon's sockets.

*-h*, *--help*
	Lists the command's options, with examples.

# EXIT STATUS

*0*
	Success; also when SIGINT, SIGTERM or a closed pipe ended the view.

*1*
	Failure, including a full disk, and an *--instr-map* that gives no names.

*2*
	Wrong usage, or a bad filter.

*3*
	The trace was damaged, and its readable part was delivered.

*4*
	*diff* found a regression past *--fail-over*.

When _CMD_ ends by itself the status is its own, or 128 plus the signal that
killed it. It is 127 if _CMD_ is not found, and 126 if it cannot be run.

# ENVIRONMENT

*XRAYD_DIR*
	The default of *--dir*. Without it, _/run/xrayd_ is tried, then
	_$XDG_RUNTIME_DIR/xrayd_.

*NO_COLOR*
	If set and not empty, turns colour off.

*TMPDIR*
	Where a private daemon keeps its sockets.

# SEE ALSO

*xrayd*(8), *xrayd-subscriber*(3)
