#include "subscriber/xrayd/subscriber.h"

#include <stdarg.h>
#include <stdio.h>

#include "proto/base/histogram.h"
#include "proto/base/quantity.h"
#include "subscriber/clock.h"
#include "subscriber/connection.h"
#include "subscriber/items.h"

enum { DEFAULT_INTERVAL_MS = 1000 };

struct xrayd_subscriber {
    const char *dir;
    struct request request; /* Its strings, its lists and `dir` are owned. */
    struct connection connection;
    struct catalog catalog;
    bool finished;
    const struct frame *frame; /* The one whose items are being handed out, or NULL. */
    struct process *process;
    size_t next_item;
    size_t item_count;
    struct item_space space;
    char error[640];
};

__attribute__((format(printf, 2, 3))) static int fail(struct xrayd_subscriber *subscriber,
                                                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subscriber->error, sizeof subscriber->error, format, arguments);
    va_end(arguments);
    return -1;
}

struct xrayd_subscriber *xrayd_subscriber_new(void)
{
    struct xrayd_subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (subscriber) {
        subscriber->connection = CONNECTION_CLOSED;
        subscriber->request.interval_ms = DEFAULT_INTERVAL_MS;
        fail(subscriber, "not connected");
    }
    return subscriber;
}

static void disconnect(struct xrayd_subscriber *subscriber)
{
    connection_close(&subscriber->connection);
    catalog_release(&subscriber->catalog);
    subscriber->frame = NULL;
    subscriber->next_item = subscriber->item_count = 0;
}

static void list_release(struct string_list list)
{
    for (size_t i = 0; i < list.count; i++)
        free((void *)list.items[i]);
    free((void *)list.items);
}

void xrayd_subscriber_free(struct xrayd_subscriber *subscriber)
{
    if (!subscriber)
        return;
    disconnect(subscriber);
    items_release(&subscriber->space);
    list_release(subscriber->request.functions);
    list_release(subscriber->request.skip);
    list_release(subscriber->request.capture);
    free((void *)subscriber->request.view);
    free((void *)subscriber->request.explain);
    free((void *)subscriber->request.filter);
    free((void *)subscriber->dir);
    free(subscriber);
}

static int set_text(struct xrayd_subscriber *subscriber, const char **text, const char *value)
{
    char *copy = strdup(value);
    if (!copy)
        return fail(subscriber, "out of memory");
    free((void *)*text);
    *text = copy;
    return 0;
}

static int add_glob(struct xrayd_subscriber *subscriber, struct string_list *list, const char *glob)
{
    const char **items = realloc((void *)list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return fail(subscriber, "out of memory");
    list->items = items;
    items[list->count] = NULL;
    if (set_text(subscriber, &items[list->count], glob) != 0)
        return -1;
    list->count++;
    return 0;
}

static int set_interval(struct xrayd_subscriber *subscriber, const char *value)
{
    struct quantity time = quantity_parse(QUANTITY_DURATION, value, "s");
    if (time.status != QUANTITY_OK || (time.value > 0 && time.value < NS_PER_MS))
        return fail(subscriber, "the interval is a time such as \"500ms\", or \"0\", not \"%s\"",
                    value);
    subscriber->request.interval_ms = time.value / NS_PER_MS;
    return 0;
}

static int set_threshold(struct xrayd_subscriber *subscriber, const char *value)
{
    struct quantity time = quantity_parse(QUANTITY_DURATION, value, "s");
    if (time.status != QUANTITY_OK)
        return fail(subscriber, "\"over\" is a time such as \"20ms\", not \"%s\"", value);
    subscriber->request.over_ns = time.value;
    return 0;
}

static int set_grouping(struct xrayd_subscriber *subscriber, const char *value)
{
    if (strcmp(value, "process") != 0 && strcmp(value, "thread") != 0)
        return fail(subscriber, "statistics are by \"process\" or \"thread\", not \"%s\"", value);
    subscriber->request.by_thread = strcmp(value, "thread") == 0;
    return 0;
}

int xrayd_subscriber_set(struct xrayd_subscriber *subscriber, const char *option, const char *value)
{
    struct request *request = &subscriber->request;
    if (!value)
        return fail(subscriber, "the option \"%s\" has no value", option);
    if (strcmp(option, "dir") == 0)
        return set_text(subscriber, &subscriber->dir, value);
    if (strcmp(option, "filter") == 0)
        return set_text(subscriber, &request->filter, value);
    if (strcmp(option, "functions") == 0)
        return add_glob(subscriber, &request->functions, value);
    if (strcmp(option, "capture") == 0)
        return add_glob(subscriber, &request->capture, value);
    if (strcmp(option, "skip") == 0)
        return add_glob(subscriber, &request->skip, value);
    if (strcmp(option, "budget") == 0)
        return request_parse_budget(value, &request->budget_percent)
                   ? 0
                   : fail(subscriber, "the budget is a percentage or \"off\", not \"%s\"", value);
    if (strcmp(option, "interval") == 0)
        return set_interval(subscriber, value);
    if (strcmp(option, "explain") == 0)
        return set_text(subscriber, &request->explain, value);
    if (strcmp(option, "over") == 0)
        return set_threshold(subscriber, value);
    if (strcmp(option, "by") == 0)
        return set_grouping(subscriber, value);
    if (strcmp(option, "view") != 0)
        return fail(subscriber, "there is no option \"%s\"", option);
    if (strcmp(value, "records") != 0 && strcmp(value, "calls") != 0 &&
        strcmp(value, "stats") != 0 && strcmp(value, "explain") != 0)
        return fail(subscriber,
                    "the view is \"records\", \"calls\", \"stats\" or \"explain\", not \"%s\"",
                    value);
    return set_text(subscriber, &request->view, value);
}

int xrayd_subscriber_connect(struct xrayd_subscriber *subscriber)
{
    disconnect(subscriber);
    subscriber->finished = false;
    if (!connection_open(&subscriber->connection, subscriber->dir, &subscriber->request))
        return fail(subscriber, "%s", subscriber->connection.error);
    return 0;
}

/* Returns -1 after an error. */
static int take_frame(struct xrayd_subscriber *subscriber, const struct frame *frame)
{
    if (frame->type == FRAME_ERROR && frame->notice.column > 0)
        return fail(subscriber, "filter, column %u: %s", frame->notice.column,
                    frame->notice.message);
    if (frame->type == FRAME_ERROR)
        return fail(subscriber, "%s", frame->notice.message);
    if (!catalog_update(&subscriber->catalog, frame, &subscriber->process))
        return fail(subscriber, "out of memory");
    subscriber->frame = frame;
    subscriber->next_item = 0;
    subscriber->item_count = items_count(frame);
    subscriber->finished = frame->type == FRAME_END;
    return 0;
}

/* Returns 1 if it took a frame, 0 if more bytes are needed, or -1. */
static int next_frame(struct xrayd_subscriber *subscriber)
{
    if (subscriber->frame && subscriber->process && subscriber->process->facts.ended)
        catalog_remove(&subscriber->catalog, subscriber->process);
    subscriber->frame = NULL;

    struct frame_reader *reader = subscriber->connection.reader;
    const struct frame *frame = frame_reader_next(reader);
    if (frame && frame_reader_rows(reader))
        return take_frame(subscriber, frame) == 0 ? 1 : -1;
    if (frame_reader_fault(reader))
        return fail(subscriber, "malformed reply: %s", frame_reader_fault(reader));
    return 0;
}

static enum xrayd_result await_items(struct xrayd_subscriber *subscriber, int timeout_ms)
{
    uint64_t deadline_ms = clock_now_ms() + (timeout_ms > 0 ? (uint64_t)timeout_ms : 0);
    while (subscriber->next_item == subscriber->item_count && !subscriber->finished) {
        int taken = next_frame(subscriber);
        if (taken < 0)
            return XRAYD_ERROR;
        if (taken > 0)
            continue;
        enum connection_result result = connection_read(
            &subscriber->connection, timeout_ms < 0 ? -1 : (int)clock_left_ms(deadline_ms));
        if (result == CONNECTION_IDLE)
            return XRAYD_AGAIN;
        if (result == CONNECTION_LOST)
            return fail(subscriber, "%s", subscriber->connection.error);
    }
    return subscriber->finished ? XRAYD_FINISHED : XRAYD_GOT_ITEM;
}

enum xrayd_result xrayd_subscriber_next(struct xrayd_subscriber *subscriber, int timeout_ms,
                                        const struct xrayd_item **item)
{
    *item = NULL;
    if (subscriber->connection.fd < 0)
        return subscriber->finished ? XRAYD_FINISHED : XRAYD_ERROR;

    enum xrayd_result result = XRAYD_GOT_ITEM;
    if (subscriber->next_item == subscriber->item_count)
        result = await_items(subscriber, timeout_ms);
    if (result == XRAYD_GOT_ITEM) {
        *item = items_get(&subscriber->space, subscriber->process, subscriber->frame,
                          subscriber->next_item++);
        if (!*item)
            result = fail(subscriber, "out of memory");
    }
    if (result == XRAYD_ERROR || result == XRAYD_FINISHED)
        disconnect(subscriber);
    return result;
}

int xrayd_subscriber_fd(const struct xrayd_subscriber *subscriber)
{
    return subscriber->connection.fd;
}

int xrayd_subscriber_finish(struct xrayd_subscriber *subscriber)
{
    if (subscriber->connection.fd < 0)
        return fail(subscriber, "not connected");
    if (!connection_send(&subscriber->connection, &(struct request){.op = "finish"}))
        return fail(subscriber, "%s", subscriber->connection.error);
    return 0;
}

const char *xrayd_subscriber_error(const struct xrayd_subscriber *subscriber)
{
    return subscriber->error;
}

uint64_t xrayd_stats_percentile_ns(const struct xrayd_stats *stats, unsigned percent)
{
    if (percent >= 100)
        return stats->max_ns;
    uint64_t counts[HISTOGRAM_BUCKETS] = {0};
    for (size_t i = 0; i < stats->bucket_count; i++)
        counts[histogram_bucket(stats->buckets[i].low_ns)] += stats->buckets[i].count;
    return histogram_percentile(&(struct histogram){.counts = counts, .width = HISTOGRAM_BUCKETS},
                                percent, stats->min_ns, stats->max_ns);
}
