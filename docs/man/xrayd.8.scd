xrayd(8)

# NAME

xrayd - live function tracing daemon

# SYNOPSIS

*xrayd* [*--dir* _DIR_] [*--config* _FILE_]

*xrayd* *--check-config* [_FILE_]

# DESCRIPTION

*xrayd* takes LLVM XRay records from running programs on _ingest.sock_, names
their functions, and serves records, calls and statistics to subscribers such as
*xrayctl*(1) on _subscribe.sock_. It has a program patch its functions only
while someone subscribes to them.

Anyone may connect to either socket. A user sees and traces only their own
processes; root and the members of *admin_group* see all.

It stays in the foreground and logs to standard error. Under systemd it takes
the sockets named *ingest* and *subscribe*, reports when it is ready, and feeds
the watchdog. Otherwise it makes the sockets itself, replaces any that a dead
daemon left, and refuses to start beside a live one.

# OPTIONS

*-d*, *--dir* _DIR_
	The directory for the sockets, made if it is absent. The default is
	*XRAYD_DIR*, or else _/run/xrayd_ for root and _$XDG_RUNTIME_DIR/xrayd_ for
	others. Its path may have 92 bytes at most.

*-c*, *--config* _FILE_
	The configuration. See *xrayd.conf*(5) for where it is otherwise found.

*--check-config*
	Read the configuration, name the line at fault if there is one, and exit.

*--private*
	Serve one *xrayctl*, which starts such a daemon for a file or a command.
	Programs wait instead of dropping records. It reads no configuration unless
	one is named, logs only errors, writes one line to standard output when it
	listens, ignores SIGINT and SIGHUP, and stops when standard input closes.

*-h*, *--help*
	Show a summary.

*-V*, *--version*
	Show the version.

# SIGNALS

*SIGTERM*, *SIGINT*
	Collect what programs have recorded, give subscribers *drain_timeout* to
	read it, and exit. Programs unpatch themselves, and come back when a daemon
	does.

*SIGHUP*
	Read the configuration again. If it has a fault, the old settings stay.

# EXIT STATUS

0 after an orderly stop, 1 if it cannot start or the configuration has a fault,
2 for wrong usage.

# EXAMPLES

For the whole machine, or for one user:

```
systemctl enable --now xrayd
systemctl --user enable --now xrayd
```

With no service manager:

```
export XRAYD_DIR=$(mktemp -d)
xrayd &
xrayctl status
```

# SEE ALSO

*xrayctl*(1), *xrayd.conf*(5)
