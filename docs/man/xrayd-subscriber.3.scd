xrayd-subscriber(3)

# NAME

xrayd-subscriber - read records, calls and statistics from xrayd

# SYNOPSIS

```
#include <xrayd/subscriber.h>

struct xrayd_subscriber *xrayd_subscriber_new(void);
int xrayd_subscriber_set(struct xrayd_subscriber *, const char *option,
                         const char *value);
int xrayd_subscriber_connect(struct xrayd_subscriber *);
enum xrayd_result xrayd_subscriber_next(struct xrayd_subscriber *,
        int timeout_ms, const struct xrayd_item **item);
int xrayd_subscriber_fd(const struct xrayd_subscriber *);
int xrayd_subscriber_finish(struct xrayd_subscriber *);
const char *xrayd_subscriber_error(const struct xrayd_subscriber *);
void xrayd_subscriber_free(struct xrayd_subscriber *);
uint64_t xrayd_stats_percentile_ns(const struct xrayd_stats *,
                                   unsigned percent);
```

Build with *pkg-config --cflags --libs xrayd-subscriber*.

# DESCRIPTION

Make a subscriber, set its options, connect, then take items one at a time:
records and calls with their names and times, processes, gaps, muted functions
and warnings. The header describes each. An item lasts until the next is asked
for.

The options are *dir*, *view*, *filter*, *functions*, *skip*, *capture* and
*budget*. They take what the options of *xrayctl-subscribe*(1) with those names do.

*xrayd_subscriber_next*() waits *timeout_ms* at most, or for ever if that is
negative. In your own event loop, call it with 0 until it gives *XRAYD_AGAIN*,
then wait for *xrayd_subscriber_fd*() to be readable.

*xrayd_subscriber_finish*() asks for what has been recorded so far, after which
comes *XRAYD_FINISHED*. The library does not reconnect by itself: after an
error, call *xrayd_subscriber_connect*() again.

One thread at a time may use a subscriber. The library starts no thread and
touches no signal.

# STATISTICS

With the view *stats* the daemon adds calls up. For each interval it sends an
*XRAYD_ITEM_STATS* for each function and process that had calls, and then an
*XRAYD_ITEM_INTERVAL*. A process's last statistics come before its end. Each
item covers only its own interval, so add them up for a longer time.

*interval*
	How often statistics come, such as *500ms*. The default is *1s*. With *0*
	they come only when a process or the subscription ends.

*by*
	*process*, the default, or *thread*, which also sets the item's *tid*.

An item has the count, the total and self time, the extremes and a histogram.
*xrayd_stats_percentile_ns*() reads a percentile from the histogram, to within
1.6%. It also takes a struct of your own that holds the buckets of several
items, in any order, with their least *min_ns* and greatest *max_ns*.

# SLOW CALLS

With the view *explain*, each *XRAYD_ITEM_CALL* is a slow call with its tree in
*nodes*, as *xrayctl-explain*(1) describes. One that goes on for a second more
also comes before its end, with *XRAYD_END_RUNNING* and where it is in *inside*.

*explain*
	The name or glob of the functions. This view needs it.

*over*
	What is slow, such as *20ms*. Without it every call is.

Calls, nodes and statistics have *waits*: if *known*, the time that was spent
blocked, and waiting for a CPU.

# RETURN VALUE

Functions that return *int* give -1 on failure, and *xrayd_subscriber_next*()
gives *XRAYD_ERROR*; *xrayd_subscriber_error*() then says why. A filter that
does not compile is an error of the first *xrayd_subscriber_next*().

# EXAMPLE

```
struct xrayd_subscriber *s = xrayd_subscriber_new();
const struct xrayd_item *item;

xrayd_subscriber_set(s, "view", "calls");
xrayd_subscriber_set(s, "filter", "duration > 5ms");
xrayd_subscriber_connect(s);
while (xrayd_subscriber_next(s, -1, &item) == XRAYD_GOT_ITEM)
    if (item->type == XRAYD_ITEM_CALL)
        puts(item->call->function);
xrayd_subscriber_free(s);
```

# SEE ALSO

*xrayctl*(1), *xrayd*(8)
