#include "collector.h"

#include <stdlib.h>
#include <string.h>

#include "support/test.h"

static void on_header(void *context, const struct trace_header *header)
{
    ((struct collected *)context)->header = *header;
}

static void on_clock(void *context, const struct timebase *timebase)
{
    ((struct collected *)context)->clock = *timebase;
}

static void on_records(void *context, const struct record_batch *batch)
{
    struct collected *all = context;
    if (batch->count == 0 || batch->count > RECORD_BATCH_MAX ||
        all->count + batch->count > COLLECTED_MAX)
        test_fail("a batch has %zu records", batch->count);

    for (const struct record *from = batch->records; from < batch->records + batch->count; from++) {
        struct model_record to = {.pid = batch->pid,
                                  .tid = batch->tid,
                                  .cpu = batch->cpu,
                                  .kind = from->kind,
                                  .id = from->id,
                                  .tsc = from->tsc};
        const struct record_extra *extra = &batch->extras[from->extra];
        if (from->kind == RECORD_ENTER_ARG) {
            to.arg_count = extra->size_bytes / sizeof *to.args;
            memcpy(to.args, extra->data,
                   extra->size_bytes < sizeof to.args ? extra->size_bytes : sizeof to.args);
        } else if (record_is_event(from)) {
            to.payload_bytes = extra->size_bytes;
            to.payload = memcpy(test_alloc(extra->size_bytes + 1), extra->data, extra->size_bytes);
        }
        all->unwound[all->count] = from->unwound;
        all->records[all->count++] = to;
    }
}

static void on_gap(void *context, const struct gap *gap)
{
    struct collected *all = context;
    if (all->gap_count == COLLECTED_GAPS_MAX)
        return;
    all->gap_places[all->gap_count] = all->count;
    all->gaps[all->gap_count] = *gap;
    all->gaps[all->gap_count++].detail = gap->detail ? test_format("%s", gap->detail) : NULL;
}

static void on_warning(void *context, const char *message)
{
    ck_assert_ptr_nonnull(message);
    ((struct collected *)context)->warning_count++;
}

struct collected *collect_begin(void)
{
    static struct collected all;
    all.sink =
        (struct trace_sink){&all, on_header, on_clock, on_records, on_gap, on_warning, NULL, NULL};
    all.space = all.space ? all.space : batch_space_new();
    all.count = all.gap_count = all.warning_count = 0;
    return &all;
}

const uint8_t *random_piece(struct random *random, const uint8_t *bytes, size_t *size)
{
    static uint8_t *piece;
    size_t most = random ? 1 + random_below(random, 1ULL << random_below(random, 10)) : *size;
    *size = *size < most ? *size : most;
    free(piece);
    piece = malloc(*size);
    return memcpy(piece, bytes, *size);
}

struct collected *collect_trace(const uint8_t *bytes, size_t size, struct random *random)
{
    struct collected *all = collect_begin();
    struct trace_reader *reader = trace_reader_new(&all->sink, all->space);
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = size - at;
        const uint8_t *piece = random_piece(random, bytes + at, &length);
        trace_reader_feed(reader, piece, length);
    }
    const char *refusal = trace_reader_finish(reader);
    all->refusal = refusal ? test_format("%s", refusal) : NULL;
    trace_reader_free(reader);
    return all;
}

static bool are_equal(const struct model_record *a, const struct model_record *b)
{
    return a->pid == b->pid && a->tid == b->tid && a->cpu == b->cpu && a->kind == b->kind &&
           a->id == b->id && a->tsc == b->tsc && a->arg_count == b->arg_count &&
           a->payload_bytes == b->payload_bytes &&
           memcmp(a->args, b->args, a->arg_count * sizeof *a->args) == 0 &&
           (a->payload_bytes == 0 || memcmp(a->payload, b->payload, a->payload_bytes) == 0);
}

void assert_records(const struct model_record *actual, const struct model_record *expected,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!are_equal(&actual[i], &expected[i]))
            test_fail("record %zu is\n%s\nand should be\n%s", i, model_describe(&actual[i]),
                      model_describe(&expected[i]));
}
