xrayctl-graph(1)

# NAME

xrayctl-graph - give the call graph, with counts and times

# SYNOPSIS

*xrayctl graph* [*--top* _N_] [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Writes the call graph in Graphviz's DOT language once the source ends,
*--duration* has passed or Ctrl-C is pressed.

A node gives a function's calls and its total and self time, and is darker the
more self time it has. An edge gives the calls from one function to another and
their total time, and is thicker the more that is. Time inside a recursive call
counts once.

Losses are stated in the graph's label, and muted functions are dashed.

# OPTIONS

*--top* _N_
	Draw only the _N_ functions with the most total time. Graphviz is slow to
	lay out more than a few hundred.

It also takes the options that choose a source, functions, calls and an output
file: see *xrayctl*(1).

# EXAMPLES

```
xrayctl graph --duration 10s --top 40 | dot -Tsvg -o calls.svg
xrayctl graph -o calls.dot -- ./server --once
```

# SEE ALSO

*xrayctl*(1), *xrayctl-flame*(1), *dot*(1)
