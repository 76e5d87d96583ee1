#include "xrayctl/views/web/running.h"

#include <stdlib.h>

enum { HANG_RATIO = 10, USUAL_FUNCTIONS_MAX = 1 << 17 };

#define OLD_NS NS_PER_SECOND

struct usual_time {
    uint64_t count, total_ns, blocked_ns;
};

void usual_times_add(struct usual_times *usual, struct names *names, struct process *process,
                     const struct frame *frame)
{
    /* Programs come and go without end. The functions that still run are soon known again. */
    if (usual->by_symbol.count > USUAL_FUNCTIONS_MAX)
        usual_times_release(usual);
    for (const struct stats_row *row = frame->stats; row < frame->stats + frame->count; row++) {
        uint64_t id = names_symbol(names, process, row->func_id)->id;
        struct usual_time *time = id_map_enter(&usual->by_symbol, id, sizeof *time);
        time->count += row->count;
        time->total_ns += row->total_ns;
        time->blocked_ns += row->blocked_ns;
    }
}

void usual_times_release(struct usual_times *usual)
{
    id_map_release(&usual->by_symbol, free);
}

/* Level 0 is the call itself, and each later one is a call that the one before is in. */
static struct callee level_at(const struct slow_call *call, size_t level)
{
    if (level > 0)
        return call->callees[call->callee_count + level - 1];
    return (struct callee){.symbol = slow_call_function(call), .row.total_ns = call->duration_ns};
}

static size_t innermost_old_level(const struct slow_call *call)
{
    size_t level = 0;
    while (level < call->inside_count && level_at(call, level + 1).row.total_ns >= OLD_NS)
        level++;
    return level;
}

struct callee running_call_place(const struct slow_call *call)
{
    return level_at(call, innermost_old_level(call));
}

static const struct symbol *function_of_node(const struct slow_call *call, uint32_t node)
{
    return node < call->callee_count ? call->callees[node].symbol : slow_call_function(call);
}

static bool repeats_a_callee(const struct slow_call *call, const struct symbol *symbol)
{
    for (size_t i = 0; i < call->callee_count; i++) {
        const struct path_row *row = &call->callees[i].row;
        if (row->count > 1 && function_of_node(call, row->parent) == symbol)
            return true;
    }
    return false;
}

static const struct usual_time *usual_time_at(const struct usual_times *usual,
                                              const struct slow_call *call, size_t level)
{
    const struct usual_time *time = id_map_get(&usual->by_symbol, level_at(call, level).symbol->id);
    return time && time->count > 0 ? time : NULL;
}

/* Whether a loop has called it, and it has mostly blocked so far, as in a pool of threads. */
static bool is_loops_own_wait(const struct usual_times *usual, const struct slow_call *call)
{
    size_t innermost = innermost_old_level(call);
    for (size_t level = 0; level < innermost; level++)
        if (usual_time_at(usual, call, level))
            return false;
    const struct usual_time *time = usual_time_at(usual, call, innermost);
    return time && time->blocked_ns > time->total_ns / 2;
}

/* It goes by the longest wait of the function that the call is in. */
static bool is_waiting_for_work(const struct usual_times *usual, const struct slow_call *call)
{
    static const char *const prefixes[] = {"epoll_", "accept", "pause", "rt_sig"};
    const struct symbol *place = running_call_place(call).symbol;
    const struct saved_wait *wait = NULL;
    for (size_t i = 0; i < call->causes.wait_count && !wait; i++)
        if (function_of_node(call, call->causes.waits[i].node) == place)
            wait = &call->causes.waits[i];
    if (!wait)
        return false;
    if (strcmp(wait->syscall, "futex") == 0)
        return !strstr(wait->cause, "held by") && is_loops_own_wait(usual, call);
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(wait->syscall, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return strstr(wait->cause, " listener ");
}

enum kind { KIND_LOOP, KIND_LISTED, KIND_HANG };

static enum kind judge(const struct usual_times *usual, const struct slow_call *call)
{
    size_t innermost = innermost_old_level(call);
    bool has_returned = false;
    for (size_t level = 0; level <= innermost; level++) {
        const struct usual_time *time = usual_time_at(usual, call, level);
        if (!time)
            continue;
        if (level_at(call, level).row.total_ns / HANG_RATIO > time->total_ns / time->count)
            return KIND_HANG;
        has_returned = true;
    }
    if (has_returned)
        return KIND_LISTED;
    struct callee place = level_at(call, innermost);
    if (repeats_a_callee(call, place.symbol))
        return KIND_LOOP;
    /* A replayed process is seen only now, so all its calls count as that old. */
    uint64_t start_ns = call->start_ns + call->duration_ns - place.row.total_ns;
    if (start_ns > call->process->seen_ns + OLD_NS)
        return KIND_HANG;
    return innermost == 0 && call->caller_count == 0 ? KIND_LOOP : KIND_LISTED;
}

static bool has_id(const struct running_calls *list, uint64_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].id == id)
            return true;
    return false;
}

/*
 * A call's start moves a little with the clock's rate, and the daemon may come to report its caller
 * instead. So it is the same as one of its thread that was reported after it had begun.
 */
static struct running_call identify(const struct running_calls *list,
                                    const struct running_calls *earlier,
                                    const struct slow_call *call)
{
    for (size_t i = 0; earlier && i < earlier->count; i++) {
        const struct slow_call *other = earlier->items[i].call;
        if (other->process == call->process && other->tid == call->tid &&
            call->start_ns < other->start_ns + other->duration_ns &&
            !has_id(list, earlier->items[i].id))
            return earlier->items[i];
    }
    return (struct running_call){
        .id = id_join(id_join(call->process->id, call->tid), call->start_ns)};
}

static bool comes_before(const struct running_call *a, const struct running_call *b)
{
    return a->is_hang != b->is_hang ? a->is_hang : a->call->duration_ns > b->call->duration_ns;
}

void running_calls_offer(struct running_calls *list, const struct running_calls *earlier,
                         const struct usual_times *usual, struct slow_call *call)
{
    enum kind kind = judge(usual, call);
    struct running_call item = identify(list, earlier, call);
    item.call = call;
    if (call->causes.wait_count > 0)
        item.is_idle = is_waiting_for_work(usual, call);
    item.is_hang = kind == KIND_HANG && !item.is_idle;
    bool is_full = list->count == RUNNING_CALLS_KEPT;
    if (kind == KIND_LOOP || (is_full && !comes_before(&item, &list->items[list->count - 1])))
        return;
    if (is_full)
        slow_call_release(list->items[--list->count].call);
    size_t at = list->count++;
    for (; at > 0 && comes_before(&item, &list->items[at - 1]); at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = item;
    call->holders++;
}

void running_calls_copy(struct running_calls *into, const struct running_calls *from)
{
    running_calls_release(into);
    *into = *from;
    for (size_t i = 0; i < into->count; i++)
        into->items[i].call->holders++;
}

void running_calls_release(struct running_calls *list)
{
    while (list->count > 0)
        slow_call_release(list->items[--list->count].call);
}
