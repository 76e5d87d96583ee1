xrayctl-metrics(1)

# NAME

xrayctl-metrics - serve latency histograms and the daemon's health to Prometheus

# SYNOPSIS

*xrayctl metrics* [*--listen* _HOST:PORT_] [_OPTION_...] [*--* _CMD_ _ARGS_...]

# DESCRIPTION

Subscribes to statistics, and serves them at _/metrics_: a latency histogram and
self time for each process name and function, counts of events, losses, and the
counters of *xrayctl-status*(1). The page describes each metric.

No counter goes back while it runs, whether processes end or the daemon
restarts. The server has no authentication and no TLS.

With *--file* it goes on serving after the end of the trace. With a command it
ends when the command does.

# OPTIONS

*--listen* _HOST:PORT_
	Where to serve. The default is 127.0.0.1:9479; *:9479* is every address.

*--max-series* _N_
	How many series functions and events may have, 50000 by default. A
	function takes 33 and an event one. Beyond that, new ones add up under
	*process="(other)"*.

*--budget* _PERCENT_
	2% by default. *xrayd_function_muted* shows which functions it has
	stopped tracing.

It also takes the options that choose a source, functions and calls:
see *xrayctl*(1).

# FILES

_/etc/xrayd/metrics.env_
	May set *OPTIONS* for *xrayd-metrics.service*. The service sees every
	process once *admin_group* is *xrayd-admin* in *xrayd.conf*(5).

_/usr/share/xrayd/prometheus/_, _/usr/share/xrayd/grafana/_
	A scrape configuration, alert rules and a dashboard.

# EXAMPLES

```
xrayctl metrics --listen :9479
xrayctl metrics --functions 'handle*' --functions 'db::*' --budget 1%
```

# SEE ALSO

*xrayctl*(1), *xrayctl-forward*(1)
