#include "xrayctl/source/nats/terms.h"

#include "proto/base/timebase.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { SHOWN_BYTES = 200, SHOWN_ITEMS = 4, INTERVAL_MAX_MS = 3600 * 1000, GLOB_WORK = 1000000 };

/* What a row of statistics still tells about each of its calls. */
enum { STATS_FIELDS = FILTER_PROCESS_FIELDS | FILTER_FUNCTION | FILTER_FUNC_ID };

static size_t length_of(const msgpack_object *list)
{
    return list->type == MSGPACK_OBJECT_ARRAY ? list->via.array.size : 0;
}

static void put_text(struct buffer *out, const msgpack_object *text)
{
    if (text->type == MSGPACK_OBJECT_STR)
        text_escaped(out, text->via.str.ptr,
                     text->via.str.size < SHOWN_BYTES ? text->via.str.size : SHOWN_BYTES);
}

/* Appends " --OPTION 'VALUE'" for a string, or for each in a list. */
static void put_option(struct buffer *out, const msgpack_object *published, const char *name)
{
    const msgpack_object *value = object_key(published, name);
    bool single = value->type == MSGPACK_OBJECT_STR;
    size_t count = single ? 1 : length_of(value);
    for (size_t i = 0; i < count && i < SHOWN_ITEMS; i++) {
        text_printf(out, " --%s '", name);
        put_text(out, single ? value : &value->via.array.ptr[i]);
        text_char(out, '\'');
    }
    text_put(out, count > SHOWN_ITEMS ? " ..." : "");
}

static bool list_has(const msgpack_object *list, const char *text)
{
    for (size_t i = 0; i < length_of(list); i++)
        if (object_is_text(&list->via.array.ptr[i], text))
            return true;
    return false;
}

static bool list_matches(const msgpack_object *globs, const char *name)
{
    int64_t work = GLOB_WORK;
    bool matches = false;
    for (size_t i = 0; i < length_of(globs) && !matches && work > 0; i++) {
        const msgpack_object *item = &globs->via.array.ptr[i];
        if (item->type != MSGPACK_OBJECT_STR)
            continue;
        char *glob = allocated(strndup(item->via.str.ptr, item->via.str.size));
        matches = glob_matches_within(glob, name, &work) && work > 0;
        free(glob);
    }
    return matches;
}

static bool list_is_within(const msgpack_object *published, struct string_list asked)
{
    size_t found = 0;
    for (size_t i = 0; i < asked.count; i++)
        found += list_has(published, asked.items[i]);
    return found >= length_of(published);
}

static bool refuse_option(const msgpack_object *published, const struct request *request,
                          const char *name, struct buffer *why)
{
    text_printf(why, "publishes %s only with", request->view);
    put_option(why, published, name);
    text_printf(why,
                ", which may leave out what is asked for. Ask for less, or change --%s on "
                "`xrayctl forward`",
                name);
    return false;
}

/* Each glob must be one of the forwarder's, or a plain name that it publishes. */
static bool functions_fit(const msgpack_object *published, const struct request *request,
                          struct buffer *why)
{
    const msgpack_object *functions = object_key(published, "functions");
    const msgpack_object *skip = object_key(published, "skip");
    for (size_t i = 0; i < request->functions.count; i++) {
        const char *glob = request->functions.items[i];
        bool plain = !strpbrk(glob, "*?[\\");
        if (length_of(functions) > 0 && !list_has(functions, glob) &&
            !(plain && list_matches(functions, glob)))
            return refuse_option(published, request, "functions", why);
        if ((list_has(skip, glob) || (plain && list_matches(skip, glob))) &&
            !list_is_within(skip, request->skip))
            return refuse_option(published, request, "skip", why);
    }
    return true;
}

bool terms_share_filter(const msgpack_object *published, const struct request *request)
{
    return request->filter && object_is_text(object_key(published, "filter"), request->filter);
}

/* Where both filters test a field, only a higher floor on the duration is known to ask for less. */
static bool filter_narrows(const msgpack_object *text, const struct sieve *sieve)
{
    struct filter_error error;
    struct filter *theirs =
        sieve_compile(sieve->request, text->via.str.ptr, text->via.str.size, &error);
    if (!theirs)
        return false;
    unsigned shared = filter_fields(theirs) & filter_fields(sieve->filter);
    uint64_t floor_ns = filter_min_duration_ns(theirs);
    filter_free(theirs);
    return shared == 0 || (shared == FILTER_DURATION && floor_ns > 0 &&
                           filter_min_duration_ns(sieve->filter) >= floor_ns);
}

static bool filter_fits(const msgpack_object *published, const struct sieve *sieve,
                        struct buffer *why)
{
    const struct request *request = sieve->request;
    const msgpack_object *text = object_key(published, "filter");
    if (!sieve->filter || terms_share_filter(published, request))
        return true;
    if (strcmp(request->view, "stats") == 0 && (filter_fields(sieve->filter) & ~STATS_FIELDS)) {
        text_put(why, "publishes stats, among which a reader can choose only by function, func_id, "
                      "process, pid and uid. Give `xrayctl forward` that filter as --stats-filter");
        return false;
    }
    return text->type != MSGPACK_OBJECT_STR || filter_narrows(text, sieve) ||
           refuse_option(published, request, "filter", why);
}

static bool budget_fits(const msgpack_object *budget, const struct options *options,
                        const struct request *request)
{
    return request->budget_percent == options->command->budget_percent ||
           request->budget_percent ==
               (budget->type == MSGPACK_OBJECT_FLOAT64 ? budget->via.f64 : 0);
}

uint64_t terms_interval_ms(const msgpack_object *published)
{
    const msgpack_object *interval = object_key(published, "interval_ms");
    if (interval->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return 0;
    return interval->via.u64 < INTERVAL_MAX_MS ? interval->via.u64 : INTERVAL_MAX_MS;
}

bool terms_fit(const msgpack_object *published, const struct options *options,
               const struct sieve *sieve, struct buffer *why)
{
    const struct request *request = sieve->request;
    if (!filter_fits(published, sieve, why) || !functions_fit(published, request, why))
        return false;

    uint64_t interval_ms = terms_interval_ms(published);
    if (!budget_fits(object_key(published, "budget"), options, request))
        text_put(why, "publishes under another budget. Set --budget on `xrayctl forward`");
    else if (request->by_thread && !object_is_true(object_key(published, "by_thread")))
        text_put(why, "does not publish statistics by thread. Give `xrayctl forward` --by-thread");
    else if (request->paths && !request->slowest && !object_is_true(object_key(published, "paths")))
        text_put(why, "does not publish call paths. Run `xrayctl forward` without --brief");
    else if (options->interval_ns > 0 && request->interval_ms < interval_ms)
        text_printf(why, "publishes only every %s. Ask for a longer --interval",
                    text_duration(interval_ms * NS_PER_MS, false).text);
    else
        return true;
    return false;
}

bool terms_offered(const msgpack_object *offer, const struct request *request, struct buffer *why)
{
    const msgpack_object *views = object_key(offer, "views");
    if (list_has(views, request->view))
        return true;
    text_put(why, "publishes ");
    for (size_t i = 0; i < length_of(views) && i < SHOWN_ITEMS; i++) {
        put_text(why, &views->via.array.ptr[i]);
        text_put(why, i + 1 < length_of(views) ? " and " : ", ");
    }
    bool has_calls = strcmp(request->view, "records") == 0 && list_has(views, "calls");
    text_printf(why, "not %s. %s `xrayctl forward` --view %s", request->view,
                has_calls ? "Ask for --view calls, or give" : "Give", request->view);
    return false;
}

void terms_describe(const msgpack_object *published, const struct request *request,
                    struct buffer *out)
{
    struct buffer narrowing = {0};
    if (!terms_share_filter(published, request))
        put_option(&narrowing, published, "filter");
    if (request->functions.count == 0)
        put_option(&narrowing, published, "functions");
    if (!list_is_within(object_key(published, "skip"), request->skip))
        put_option(&narrowing, published, "skip");
    if (request->paths && !object_is_true(object_key(published, "paths")))
        text_put(&narrowing, " --brief (no callers, slowest calls or events)");
    if (narrowing.size > 0)
        text_printf(out, "publishes %s with", request->view);
    buffer_append(out, narrowing.data, narrowing.size);
    buffer_release(&narrowing);
}
