#include "proto/trace/batcher.h"

#include <stdlib.h>
#include <string.h>

/* The years 2015 and 2100. No TSC counts that far at 1 GHz: it would take 45 years. */
#define UNIX_PLAUSIBLE_MIN_NS (1420070400 * NS_PER_SECOND)
#define UNIX_PLAUSIBLE_MAX_NS (4102444800 * NS_PER_SECOND)

struct batch_space *batch_space_new(void)
{
    return malloc(sizeof(struct batch_space));
}

void batch_space_free(struct batch_space *space)
{
    free(space);
}

void batcher_flush(struct batcher *batcher)
{
    struct record_batch batch = {
        .pid = batcher->pid,
        .tid = batcher->tid,
        .cpu = batcher->cpu,
        .count = batcher->count,
        .records = batcher->space->records,
        .extras = batcher->space->extras,
        .values = batcher->value_bytes > 0 ? batcher->space->values : NULL,
        .state = batcher->state,
    };
    batcher->count = batcher->extra_count = batcher->arg_count = batcher->value_bytes = 0;
    if (batch.count > 0)
        batcher->sink.records(batcher->sink.context, &batch);
}

static struct record *open_entry(const struct batcher *batcher)
{
    if (batcher->count == 0)
        return NULL;
    struct record *last = &batcher->space->records[batcher->count - 1];
    return (last->kind == RECORD_ENTER && !last->has_values) || last->kind == RECORD_ENTER_ARG
               ? last
               : NULL;
}

void batcher_pause(struct batcher *batcher)
{
    const struct record *entry = open_entry(batcher);
    if (entry) {
        batcher->holding = true;
        batcher->held = *entry;
        batcher->held_arg_count = 0;
        if (entry->kind == RECORD_ENTER_ARG) {
            const struct record_extra *args = &batcher->space->extras[entry->extra];
            memcpy(batcher->held_args, args->data, args->size_bytes);
            batcher->held_arg_count = args->size_bytes / sizeof(uint64_t);
        }
        buffer_clear(&batcher->held_values);
        if (entry->has_values) {
            const struct record_extra *values = &batcher->space->values[entry->extra];
            buffer_append(&batcher->held_values, values->data, values->size_bytes);
        }
        batcher->count--;
    }
    batcher_flush(batcher);
}

void batcher_resume(struct batcher *batcher)
{
    if (!batcher->holding)
        return;
    batcher->holding = false;
    batcher_add_with_values(batcher, batcher->held, &batcher->held_values);
    for (size_t i = 0; i < batcher->held_arg_count; i++)
        batcher_add_argument(batcher, batcher->held_args[i]);
}

void batcher_add_with_values(struct batcher *batcher, struct record record,
                             const struct buffer *values)
{
    struct batch_space *space = batcher->space;
    if (values->size > sizeof space->value_bytes - batcher->value_bytes)
        batcher_flush(batcher);
    record.has_values = values->size > 0;
    batcher_add(batcher, record);
    if (!record.has_values)
        return;
    space->values[batcher->extra_count - 1] = (struct record_extra){
        memcpy(space->value_bytes + batcher->value_bytes, values->data, values->size),
        values->size};
    batcher->value_bytes += values->size;
}

void batcher_add_event(struct batcher *batcher, struct record record, const void *payload,
                       size_t size_bytes)
{
    batcher_add(batcher, record);
    batcher->space->extras[batcher->extra_count - 1] = (struct record_extra){payload, size_bytes};
}

const char *batcher_add_argument(struct batcher *batcher, uint64_t argument)
{
    struct record *entry = open_entry(batcher);
    if (!entry)
        return "an argument follows no function entry";
    if (entry->kind == RECORD_ENTER) {
        entry->kind = RECORD_ENTER_ARG;
        batcher->count--;
        batcher_add(batcher, *entry);
    }

    struct record_extra *args = &batcher->space->extras[entry->extra];
    if (args->size_bytes == RECORD_ARGS_MAX * sizeof argument)
        return "a call has more than 16 arguments";
    batcher->space->args[batcher->arg_count++] = argument;
    args->size_bytes += sizeof argument;
    return NULL;
}

void batcher_add_gap(struct batcher *batcher, const struct gap *gap)
{
    batcher_flush(batcher);
    batcher->sink.gap(batcher->sink.context, gap);
}

void batcher_add_clock(struct batcher *batcher, struct timebase timebase)
{
    batcher_flush(batcher);
    if (batcher->sink.clock)
        batcher->sink.clock(batcher->sink.context, &timebase);
}

void batcher_infer_clock(struct batcher *batcher, const struct trace_header *header, uint64_t tsc)
{
    if ((!header->from_xrayd || header->text_version) &&
        header->ticks_per_second == NS_PER_SECOND && tsc >= UNIX_PLAUSIBLE_MIN_NS &&
        tsc <= UNIX_PLAUSIBLE_MAX_NS)
        batcher_add_clock(batcher, timebase_from_anchor(NS_PER_SECOND, tsc, tsc));
}
