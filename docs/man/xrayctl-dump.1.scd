xrayctl-dump(1)

# NAME

xrayctl-dump - print the raw records of an FDR trace

# SYNOPSIS

*xrayctl dump* [*-o* _FILE_] _TRACE_

# DESCRIPTION

Prints each record of an FDR trace, version 1 to 5, in the order of the file and
in the form of *llvm-xray fdr-dump*. _TRACE_ may be *-*, for standard input. It
needs no daemon.

Damage is reported on standard error with its byte offset, and the dump goes on
at the next buffer. Payloads are printed as they are, except on a terminal, where
control bytes are escaped.

# OPTIONS

*-o*, *--output* _FILE_
	Write to _FILE_ in place of standard output.

# EXIT STATUS

0 on success, 1 on failure, 2 for wrong usage, and 3 if the trace is damaged.

# EXAMPLES

```
xrayctl dump trace.xray | less
```

# SEE ALSO

*xrayctl*(1), *xrayctl-subscribe*(1)
