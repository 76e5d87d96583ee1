xrayctl-forward(1)

# NAME

xrayctl-forward - publish this host's statistics and slow calls to NATS

# SYNOPSIS

*xrayctl forward* *--nats* _URL_ [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Subscribes to the daemon, and publishes each view's frames on
_xrayd.v1.HOST.VIEW_. Any number of hosts can then be read together by giving
*--nats* _URL_ to *subscribe*, *account*, *top*, *web*, *flame* or *graph*.

By default it publishes the statistics of all calls, and each call that took
longer than 10 ms.

While the server is away, or not there yet, it keeps what it cannot send. When
its buffer is full it drops the oldest and says how much, and readers get a gap.

# OPTIONS

*--nats* _URL_
	*nats://*_HOST:PORT_ or *tls://*_HOST:PORT_, or several with commas. The
	default is *NATS_URL*.

*--host* _NAME_
	The name to publish under, if not the machine's. Up to 255 bytes.

*--view* stats|calls|records
	What to publish, in place of *stats* and *calls*. Repeatable.

*--filter* _EXPR_
	The calls and records to publish, in place of *duration > 10ms* for
	calls. It narrows the statistics only if they are the one view.

*--stats-filter* _EXPR_
	The calls to count in the statistics.

*--brief*
	Leaves call paths, slowest calls and events out of the statistics.

*--by-thread*
	Keeps each thread's statistics apart, for *account --by thread*.

*--buffer* _MIB_
	How much to keep while the server is away, 16 MiB by default.

*--budget* _PERCENT_
	2% by default. Readers are told which functions were muted.

It also takes the options that choose a source, functions and the interval:
see *xrayctl*(1).

# CREDENTIALS

The URL may hold *user:password@* or *token@*. That part is never printed, and
is overwritten in the process's arguments at start-up. In it *%* and two hex
digits stand for a byte: write a comma as *%2C*, a percent sign as *%25*, and a
colon in a user or token as *%3A*.

These variables keep secrets out of the command line altogether, and are taken
as they are. Readers take them too.

*NATS_USER*, *NATS_PASSWORD*; *NATS_TOKEN*
	A user and password, or a token.

*NATS_CREDS*
	A credentials file, with a user's JWT and seed.

*NATS_NKEY*, *NATS_NKEY_PUBLIC*
	A file with an NKey seed, and its public key.

*NATS_CA*
	A PEM file of the authorities to trust. It makes TLS a requirement.

*NATS_CERT*, *NATS_KEY*
	PEM files of a client certificate and its key.

*xrayd-forward.service* runs as a user of its own, who cannot read root's files.
Put such a file in _/etc/credstore/_, named *xrayd.* and the variable, as in
_/etc/credstore/xrayd.NATS\_CREDS_, and leave the variable unset. systemd 252 or
later then hands it to the service.

With TLS the server's host name is sent to it (SNI). A handshake that takes more
than 3 seconds counts as an outage.

# EXIT STATUS

It is 1 if the server refuses the credentials, the certificate or a subject, if
its own certificate is not trusted or is for another host, or if it
has not confirmed everything within a few seconds of the end. For the rest, see
*xrayctl*(1).

# FILES

_/etc/xrayd/forward.env_
	Sets *NATS_URL*, credentials and *OPTIONS* for *xrayd-forward.service*.
	There is an example in _/usr/share/xrayd/_. The service sees every
	process once *admin_group* is *xrayd-admin* in *xrayd.conf*(5).

# EXAMPLES

```
xrayctl forward --nats nats://bus:4222
xrayctl forward --nats tls://bus:4222 --filter 'duration > 100ms' --interval 10s
xrayctl account --nats nats://bus:4222 --by host --duration 1m
```

# SEE ALSO

*xrayctl*(1), *xrayctl-metrics*(1)
