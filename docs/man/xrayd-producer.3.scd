xrayd-producer(3)

# NAME

xrayd_event, xrayd_typed_event, xrayd_describe_event - log events for xrayd

# SYNOPSIS

```
#include <xrayd/producer.h>

void xrayd_event(const void *data, size_t size);
void xrayd_typed_event(uint16_t type, const void *data, size_t size);
int xrayd_describe_event(uint16_t type, const char *name,
                         enum xrayd_encoding encoding);

gcc app.c $(pkg-config --cflags --libs xrayd-gcc)
clang app.c $(pkg-config --cflags --libs xrayd-clang)
```

# DESCRIPTION

A program that links this library connects to *xrayd*(8) by itself, and has its
function calls traced while someone subscribes. It need call nothing. The
packages *xrayd-gcc* and *xrayd-clang* also instrument every function, but for
those marked *XRAYD_NOT_TRACED*; *xrayd-producer* is the library alone.

*xrayd_event*() copies _size_ bytes into the calling thread's trace, if anyone
subscribes. *xrayd_typed_event*() does the same, with a _type_ of the program's
choosing. Both leave _errno_ alone and are safe in signal handlers. An event
that is larger than *XRAYD_EVENT_MAX_BYTES*, or that finds the thread's buffer
full, is dropped and reported to subscribers as lost.

*xrayd_describe_event*() gives a type a _name_, which is copied, and says how
its payload is decoded: *XRAYD_ENCODING_BYTES*, *XRAYD_ENCODING_TEXT*,
*XRAYD_ENCODING_JSON* or *XRAYD_ENCODING_MSGPACK*. A payload that does not parse
arrives as bytes. Call it once, before the first such event; later subscribers
and daemons are told too. It is not for signal handlers.

# RETURN VALUE

*xrayd_describe_event*() returns 0, also if the same description is given
again, or one of these. It does not set _errno_.

*EINVAL*
	The name is missing, empty or longer than *XRAYD_EVENT_NAME_MAX_BYTES*, or
	the encoding is unknown.

*EEXIST*
	The type already has a different description.

*ENOSPC*
	1,024 types are already described.

# ENVIRONMENT

A set-uid program ignores these.

*XRAYD_DIR*
	The directory of _ingest.sock_. By default _/run/xrayd_, then
	_$XDG_RUNTIME_DIR/xrayd_.

*XRAYD_WAIT*
	If 1, start-up waits for a daemon that is there to patch the program, however
	long it takes. Otherwise it waits 100 ms at most.

*XRAYD_CAPTURE*
	If 1, subscribers may have arguments, results and what they point to read
	from the program's memory. See *--capture* in *xrayctl*(1).

*XRAYD_MEMORY_MIB*
	The memory that all threads share for recording while anyone subscribes,
	from 1 to 1024. By default 64.

*XRAYD_CLOCK*
	If _monotonic_, records are timed by *CLOCK_MONOTONIC* and not by the TSC.

# EXAMPLE

```
xrayd_describe_event(1, "login", XRAYD_ENCODING_JSON);
xrayd_typed_event(1, "{\\"user\\":42}", 11);

$ xrayctl subscribe --filter 'data.user == 42'
```

# SEE ALSO

*xrayctl*(1), *xrayd*(8), and _/usr/share/doc/xrayd/producer.md_ for what a
program can notice, and the system calls that a seccomp filter must allow.
