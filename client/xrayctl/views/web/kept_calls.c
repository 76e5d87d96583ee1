#include "xrayctl/views/web/kept_calls.h"

struct kept_calls kept_calls_of(struct collector *first, struct collector *shown,
                                const struct page_query *query)
{
    struct kept_calls kept = {0};
    struct history *histories[] = {&shown->history, &first->history};
    for (size_t i = shown == first; i < 2; i++)
        kept.sources[kept.count++] =
            (struct kept_source){histories[i], range_all_slices(histories[i], query)};
    return kept;
}

uint64_t kept_call_id(const struct slow_call *call)
{
    uint64_t place = id_join(id_join(call->process->id, call->tid), slow_call_function(call)->id);
    return id_join(place, id_join(call->start_ns, call->duration_ns));
}

const struct running_calls *kept_calls_running(const struct kept_calls *kept)
{
    static const struct running_calls none;
    const struct slices *slices = kept->sources[kept->count - 1].slices;
    return slices->count > 0 ? &slices->items[slices->count - 1].running : &none;
}

/* Goes through the ended calls of some slices. A zeroed struct is at the first. */
struct walk {
    size_t slice, row, place;
};

static struct slow_call *walk_next(struct walk *walk, const struct slices *slices)
{
    for (; walk->slice < slices->count; walk->slice++, walk->row = 0) {
        const struct model *model = &slices->items[walk->slice].model;
        for (; walk->row < model->row_count; walk->row++, walk->place = 0) {
            struct slow_call *const *slowest = model->rows[walk->row]->slowest;
            if (walk->place < model->rules.slow_calls && slowest[walk->place])
                return slowest[walk->place++];
        }
    }
    return NULL;
}

struct thread_moment thread_moment_of(const struct slow_call *call)
{
    return (struct thread_moment){call->process->host,
                                  call->process->pid,
                                  call->tid,
                                  call->start_ns,
                                  call->start_ns + call->duration_ns,
                                  call->duration_ns / 2};
}

static bool is_same_host(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool slow_call_is_around(const struct slow_call *call, struct thread_moment moment)
{
    if (call->tid != moment.tid || call->process->pid != moment.pid ||
        !is_same_host(call->process->host, moment.host))
        return false;
    uint64_t end_ns = call->start_ns + call->duration_ns;
    uint64_t from_ns = call->start_ns > moment.from_ns ? call->start_ns : moment.from_ns;
    uint64_t until_ns = end_ns < moment.until_ns ? end_ns : moment.until_ns;
    return until_ns >= from_ns + moment.least_ns;
}

/* A call ends in or after the slice of any moment within it. */
static struct walk walk_from(const struct slices *slices, uint64_t time_ns)
{
    struct walk walk = {0};
    while (walk.slice + 1 < slices->count && slices->items[walk.slice + 1].end_ns < time_ns)
        walk.slice++;
    return walk;
}

void kept_calls_around(const struct kept_calls *kept, struct thread_moment moment,
                       struct slow_call **list, size_t places)
{
    for (size_t i = 0; i < kept->count; i++) {
        const struct slices *slices = kept->sources[i].slices;
        struct walk walk = walk_from(slices, moment.from_ns);
        for (struct slow_call *call; (call = walk_next(&walk, slices));)
            if (slow_call_is_around(call, moment))
                slowest_offer(list, places, call);
    }
}

static struct slow_call *find_ending(const struct slices *slices, struct slow_call *running)
{
    struct walk walk = walk_from(slices, running->start_ns);
    for (struct slow_call *call; (call = walk_next(&walk, slices));)
        if (slow_call_function(call) == slow_call_function(running) &&
            slow_call_is_around(call, thread_moment_of(running)))
            return call;
    return running;
}

static struct opened_call find_in(const struct kept_source *source, uint64_t id)
{
    const struct opened_call *known = history_find_opened(source->history, id);
    if (known && known->call->end == CALL_RUNNING)
        return (struct opened_call){id, find_ending(source->slices, known->call), true};
    if (known)
        return *known;
    struct walk walk = {0};
    struct slow_call *call;
    while ((call = walk_next(&walk, source->slices)) && kept_call_id(call) != id)
        continue;
    return (struct opened_call){id, call, false};
}

struct opened_call kept_calls_open(const struct kept_calls *kept, uint64_t id)
{
    const struct running_calls *running = kept_calls_running(kept);
    struct opened_call opened = {0};
    for (size_t i = 0; i < running->count; i++)
        if (running->items[i].id == id)
            opened = (struct opened_call){id, running->items[i].call, true};
    size_t owner = kept->count - 1;
    for (size_t i = 0; id != 0 && !opened.call && i < kept->count; i++)
        opened = find_in(&kept->sources[owner = i], id);
    if (opened.call)
        history_add_opened(kept->sources[owner].history, opened);
    return opened;
}
