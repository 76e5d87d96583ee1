xrayctl-diff(1)

# NAME

xrayctl-diff - compare two runs

# SYNOPSIS

*xrayctl diff* [_OPTIONS_] _BEFORE_ _AFTER_

# DESCRIPTION

Lists the functions that are slower or faster for each call, called more or
less often, new or gone. The largest change of self time comes first. Each side
is a trace, a recording's folder, the JSON of *xrayctl-account*(1), or *-* for
standard input; or a folder of such runs. All should have done the same work.
With four or more runs on each side, changes are tested for significance.

Functions are matched by name, so the sides may be different builds. What is
within the noise is no change, and a function that the budget muted is not
compared. _/usr/share/doc/xrayd/diff.md_ has the rules.

# OPTIONS

*--fail-over* _PERCENT_
	Exits with status 4 if, beyond the noise, the time of the whole run or of a
	function, in all or for each call, has risen by more than this.

*--all*
	In text, also lists the functions that are within the noise, or muted.

*--top* _N_
	Prints only the first functions. *--fail-over* still judges all.

*--instr-map* _FILE_
	The binary or map that names the functions of both traces. Given twice, the
	first is for _BEFORE_ and the second for _AFTER_.

*--format* *text* | *json* | *svg*
	*json* has a row for every function, whose *changes* is empty if it is
	within the noise. *svg* is a flame graph of _AFTER_, red where self time has
	grown and blue where it has shrunk. It needs traces on both sides.

*--functions*, *--skip* and *--filter* apply to both traces. See *xrayctl*(1).

# EXIT STATUS

*0*, *2*, *3*
	As in *xrayctl*(1). A change alone is no failure.

*1*
	A side cannot be read or has no calls, or they have no function in common.

*4*
	A regression is past *--fail-over*.

# EXAMPLES

```
xrayctl diff before/ after/
xrayctl diff before/ after/ -o diff.svg
xrayctl diff main.json branch.json --fail-over 20%
```

# SEE ALSO

*xrayctl*(1), *xrayctl-account*(1), *xrayctl-record*(1), *xrayctl-flame*(1)
