#include "xrayctl/views/web/event_sample.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

struct listed_event *listed_event_make(struct names *names, struct process *process, uint32_t tid,
                                       const struct record_row *row)
{
    const char *thread = process_thread_name(process, tid);
    size_t thread_bytes = thread ? strlen(thread) + 1 : 0;
    struct listed_event *event = allocated(malloc(sizeof *event + thread_bytes));
    *event =
        (struct listed_event){.process = names_process(names, process),
                              .thread = thread ? memcpy(event + 1, thread, thread_bytes) : NULL,
                              .tid = tid,
                              .time_form = time_form_of(process),
                              .saved = saved_event_make(process, row)};
    event->id = id_join(id_join(id_join(event->process->id, tid), row->tsc),
                        key_map_hash(event->saved.line, strlen(event->saved.line)));
    return event;
}

static size_t event_bytes(const struct listed_event *event)
{
    return sizeof *event + strlen(event->saved.payload) + strlen(event->saved.line) +
           2 * ENTRY_OVERHEAD_BYTES;
}

static void event_drop(struct event_sample *sample, struct listed_event *event)
{
    sample->size_bytes -= event_bytes(event);
    if (--event->holders > 0)
        return;
    saved_event_release(&event->saved);
    free(event);
}

void event_sample_add(struct event_sample *sample, struct listed_event *event)
{
    if (sample->count == sample->capacity) {
        sample->capacity = 2 * sample->capacity + 8;
        sample->events = allocated(reallocarray(sample->events, sample->capacity, sizeof(void *)));
    }
    sample->events[sample->count++] = event;
    sample->size_bytes += event_bytes(event);
    sample->is_unsettled = true;
    event->holders++;
}

void event_sample_add_all(struct event_sample *into, const struct event_sample *from)
{
    for (size_t i = 0; i < from->count; i++)
        event_sample_add(into, from->events[i]);
}

static int compare_events(const void *left, const void *right)
{
    const struct listed_event *a = *(const struct listed_event *const *)left,
                              *b = *(const struct listed_event *const *)right;
    if (a->process != b->process)
        return a->process->id < b->process->id ? -1 : 1;
    if (a->saved.time_ns != b->saved.time_ns)
        return a->saved.time_ns < b->saved.time_ns ? -1 : 1;
    return COMPARE(a->id, b->id);
}

void event_sample_settle(struct event_sample *sample)
{
    if (!sample->is_unsettled)
        return;
    struct listed_event **events = sample->events;
    qsort(events, sample->count, sizeof(void *), compare_events);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < sample->count; first = end) {
        while (end < sample->count && events[end]->process == events[first]->process)
            end++;
        for (size_t i = first; i < end; i++) {
            bool is_due =
                (i - first) * SAMPLE_EVENTS_PER_PROCESS % (end - first) < SAMPLE_EVENTS_PER_PROCESS;
            if (is_due && (kept == 0 || events[kept - 1]->id != events[i]->id))
                events[kept++] = events[i];
            else
                event_drop(sample, events[i]);
        }
    }
    sample->count = kept;
    sample->is_unsettled = false;
}

void event_sample_release(struct event_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        event_drop(sample, sample->events[i]);
    free(sample->events);
    *sample = (struct event_sample){0};
}
