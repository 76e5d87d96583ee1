xrayctl-account(1)

# NAME

xrayctl-account - count and time each function's calls

# SYNOPSIS

*xrayctl account* [_OPTIONS_] [*--* _CMD_ _ARGS_]

# DESCRIPTION

Prints a row for each function when the source ends, or at *--duration*, SIGINT
or SIGTERM. Functions of the same name add up across processes.

Count, total, self, min and max are exact; p50, p90 and p99 are within 2%. Self
time is the total less the time in traced callees. Total counts the time of a
recursive function once. Where the source has them, *running*, *blocked* and
*preempted* (waiting for a CPU) divide it. A call that has not ended is
not counted. A row marked *muted* lacks the calls that *--budget* left out.

# OPTIONS

*--sort* _COLUMN_
	*total* (the default), *self*, *count*, *min*, *p50*, *p90*, *p99*, *max*,
	*running*, *blocked* or *preempted*, largest first; or *name*.

*--top* _N_
	Prints only the first rows.

*--by* *function* | *process* | *thread* | *host* | *program* | *captured.*_EXPR_ | *data.*_KEY_
	Keeps a function's rows apart by these. Text always tells programs apart,
	and static functions of one name by their files. JSON does so with *program*.
	The last two count only the calls that captured or logged such a value, once
	under each. JSON and CSV have the value as *group*.

*--watch*
	Prints a table for each *--interval*, of that interval alone.

*--format* *text* | *csv* | *json*
	*csv* has the columns of *llvm-xray account*, in seconds, and those of
	*--by* after them. It keeps functions of one name apart by id. *debug* is
	empty unless the names come from a binary that was built with *-g*. A name that a spreadsheet would take for a
	formula gets an apostrophe before it.

# EXAMPLES

```
xrayctl account -- ./app
xrayctl account --duration 10s --sort p99 --top 20
xrayctl account --file trace.xray --instr-map ./app --format csv
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
