xrayctl-history(1)

# NAME

xrayctl-history - find the slow calls in a store

# SYNOPSIS

*xrayctl history* _FILE_ [_OPTIONS_]

# DESCRIPTION

Prints the calls that *xrayctl explain --store* _FILE_ has kept, oldest first.
Text begins with a summary of many calls, and with when nobody was watching.
_/usr/share/doc/xrayd/store.md_ has the store's bounds and tables.

# OPTIONS

*--since* _T_, *--until* _T_
	Calls that ran in this time. _T_ is an age such as *3h*, a date with or
	without a time, or a time of day.

*--count* _N_
	Shows the _N_ slowest. By default 10 in text, 100 in a page, and else all.

*--format* *text* | *json* | *otlp* | *html*
	As for *xrayctl-explain*(1).

# EXAMPLES

```
xrayctl history slow.db --since 3h
xrayctl history slow.db --since 02:50 --until 03:20 --filter 'blocked > 1s'
xrayctl history slow.db --since 1d -o incident.html
```

# SEE ALSO

*xrayctl*(1), for the options that commands share and the exit status.
