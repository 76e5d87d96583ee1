xrayd.conf(5)

# NAME

xrayd.conf - the configuration of xrayd

# DESCRIPTION

*xrayd*(8) reads the first of these that exists, and with none uses its
defaults:

. The file named by *--config*.
. Unless it runs as root, _$XDG_CONFIG_HOME/xrayd/xrayd.conf_, by default
  under _~/.config_.
. _/etc/xrayd/xrayd.conf_, or _PREFIX/etc/xrayd/xrayd.conf_ if it was installed
  under a prefix other than _/usr_.

The file holds _name_ *=* _value_ lines under *[*_section_*]* headings. A
comment starts with *#* or *;*, at the start of a line or after a space. Letter
case, indentation, quotes around a value, CRLF and a byte order mark make no
difference. An unknown or repeated setting is an error.

A _size_ is in bytes, or has the unit K, M, G or T, also written as MiB or MB;
all are powers of 1024. A _time_ has the unit ms, s, min or h. Both may have a
fraction, as in 1.5G.

The installed file shows each default, and so does its untouched copy,
_PREFIX/share/xrayd/xrayd.conf_.

# [limits]

*queue_size* = _size_
	Frames that wait for one subscriber. When its queue is full, that subscriber
	alone loses rows, and gets a gap that counts them.

*peer_memory* = _size_
	All else that is kept for one process or one subscription.

*user_memory* = _size_, *total_memory* = _size_
	All that is kept for one user's processes and subscribers, and for
	everyone's.

*producers* = _count_, *subscribers* = _count_
	Connections at one time. One more is refused with an error.

*user_producers* = _count_, *user_subscribers* = _count_
	The same, for each user.

*user_descriptors* = _count_
	Descriptors that are kept open for one user: connections, buffers and
	binaries. Only root and the daemon's own user get more than half of all that
	the daemon may have.

# [access]

*admin_group* = _name or number_
	Its members see and trace every process, as root does.

# [symbols]

*debug_root* = _directory_
	Where to look for the debug files of stripped programs. Repeat the line for
	up to 8 directories, or leave it empty for none.

# [recorder]

*memory* = _size_ or *off*
	Memory for the flight recorder, which keeps the recent past for *xrayctl
	snapshot --last*.

*budget* = _percentage_ or *off*
	The share of a process's CPU time that recording it may cost, as *--budget*
	of *xrayctl*(1).

*functions* = _glob_, *skip* = _glob_
	The functions to record, and those to leave out. Repeat the line for more.

*filter* = _expression_
	The processes to record, by *pid*, *ppid*, *uid*, *cgroup* and *process*.

A reload that changes any but *memory* starts the recorder afresh.

# [shutdown]

*drain_timeout* = _time_
	How long subscribers have, after SIGTERM, to read what is queued for them.

# EXAMPLE

```
[limits]
queue_size = 64 MiB

[access]
admin_group = adm
```

# SEE ALSO

*xrayd*(8), *xrayctl*(1)
