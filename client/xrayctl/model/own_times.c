#include "xrayctl/model/own_times.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

static int by_function(const void *left, const void *right)
{
    const struct own_time *a = left, *b = right;
    return COMPARE(a->func_id, b->func_id);
}

static int by_largest(const void *left, const void *right)
{
    const struct own_time *a = left, *b = right;
    return a->self_ns != b->self_ns ? COMPARE(b->self_ns, a->self_ns) : by_function(a, b);
}

static void waits_subtract(struct waits *whole, struct waits part)
{
    whole->blocked_ns = excess(whole->blocked_ns, part.blocked_ns);
    whole->preempted_ns = excess(whole->preempted_ns, part.preempted_ns);
    whole->unsplit_ns = excess(whole->unsplit_ns, part.unsplit_ns);
    whole->is_known &= part.is_known;
}

struct own_time *own_times_of(const struct call_row *call, size_t *count)
{
    size_t node_count = call->tree ? call->tree->node_count : 0;
    struct own_time *times = allocated(calloc(node_count + 1, sizeof *times));
    times[node_count] = (struct own_time){call->func_id, call->self_ns, call->waits};
    for (size_t i = 0; i < node_count; i++) {
        const struct path_row *node = &call->tree->nodes[i];
        times[i] = (struct own_time){node->func_id, node->self_ns, node->waits};
        waits_subtract(&times[node->parent == ID_NONE ? node_count : node->parent].waits,
                       node->waits);
    }

    qsort(times, node_count + 1, sizeof *times, by_function);
    *count = 1;
    for (size_t i = 1; i <= node_count; i++) {
        struct own_time *last = &times[*count - 1];
        if (times[i].func_id == last->func_id) {
            last->self_ns += times[i].self_ns;
            waits_add(&last->waits, times[i].waits);
        } else {
            times[(*count)++] = times[i];
        }
    }
    qsort(times, *count, sizeof *times, by_largest);
    return times;
}

const char *own_time_state(uint64_t self_ns, struct waits waits)
{
    if (!waits.is_known)
        return NULL;
    waits = waits_within(waits, self_ns);
    if (2 * waits_off_cpu_ns(waits) <= self_ns)
        return "running";
    if (waits.blocked_ns - waits.unsplit_ns > waits.preempted_ns + waits.unsplit_ns)
        return "blocked";
    return waits.preempted_ns > waits.blocked_ns ? "waiting for a CPU" : "off CPU";
}

const char *own_time_put_cause(struct buffer *out, const struct call_row *call,
                               const struct own_time *time)
{
    const struct cause_rows *causes = &call->causes;
    for (const struct wait_row *wait = causes->waits;
         wait && wait < causes->waits + causes->wait_count; wait++) {
        if (call_node_function(call, wait->node) == time->func_id &&
            2 * wait->off_cpu_ns > time->self_ns) {
            text_printf(out, "blocked in %s", wait->syscall);
            return wait->on_count > 0 ? wait->on[0] : NULL;
        }
    }
    const char *state = own_time_state(time->self_ns, time->waits);
    text_put(out, state ? state : "");
    for (size_t i = 0; state && strcmp(state, "running") == 0 && i < causes->sampled_count; i++) {
        const struct sampled_row *row = &causes->sampled[i];
        if (call_node_function(call, row->node) == time->func_id &&
            2 * row->self_ns > time->self_ns)
            text_printf(out, " in %s (sampled)", row->function);
    }
    return NULL;
}
