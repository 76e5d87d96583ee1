/* Some of the events of one slice of a history. A zeroed struct is an empty sample. */
#pragma once

#include "xrayctl/model/slow_call.h"

enum { SAMPLE_EVENTS_PER_PROCESS = 50 };

/* It never changes, so samples share it. */
struct listed_event {
    uint64_t id; /* The same if the event comes twice. */
    struct known_process *process;
    const char *thread; /* Its name, or NULL. */
    uint32_t tid;
    uint32_t holders;
    enum time_form time_form;
    struct saved_event saved;
};

struct event_sample {
    struct listed_event **events;
    size_t count, capacity;
    size_t size_bytes;
    bool is_unsettled;
};

/* It has no holder yet. */
struct listed_event *listed_event_make(struct names *names, struct process *process, uint32_t tid,
                                       const struct record_row *row);

void event_sample_add(struct event_sample *sample, struct listed_event *event);
void event_sample_add_all(struct event_sample *into, const struct event_sample *from);
/* Drops repeats, and thins each process's events evenly, so a busy one pushes no other's out. */
void event_sample_settle(struct event_sample *sample);
void event_sample_release(struct event_sample *sample);
