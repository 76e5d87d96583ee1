/* A trace gives the same records and gaps however its bytes are split. */
#include "fuzz.h"

#include "proto/base/utf8.h"
#include "proto/trace/trace_reader.h"

static void mix(void *digest, const void *bytes, size_t size)
{
    uint64_t *hash = digest;
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
}

static void mix_text(void *digest, const char *text)
{
    REQUIRE(utf8_valid(text, strlen(text)));
    mix(digest, text, strlen(text));
}

static void on_header(void *digest, const struct trace_header *header)
{
    mix(digest, &header->ticks_per_second, sizeof header->ticks_per_second);
}

static void on_clock(void *digest, const struct timebase *timebase)
{
    mix(digest, &timebase->unix_ns, sizeof timebase->unix_ns);
}

static void on_records(void *digest, const struct record_batch *batch)
{
    REQUIRE(batch->count > 0 && batch->count <= RECORD_BATCH_MAX);
    for (const struct record *r = batch->records; r < batch->records + batch->count; r++) {
        uint64_t values[] = {batch->pid, batch->tid, batch->cpu, r->tsc,
                             r->id,      r->kind,    r->unwound};
        REQUIRE(r->kind < RECORD_KIND_COUNT);
        mix(digest, values, sizeof values);
        if (r->kind >= RECORD_ENTER_ARG)
            mix(digest, batch->extras[r->extra].data, batch->extras[r->extra].size_bytes);
    }
}

static void on_gap(void *digest, const struct gap *gap)
{
    uint64_t values[] = {gap->tid, gap->lost, gap->cause, gap->detail ? gap->offset : 0};
    REQUIRE(gap->cause < GAP_CAUSE_COUNT);
    mix(digest, values, sizeof values);
}

static void on_warning(void *digest, const char *message)
{
    (void)digest;
    mix_text(&(uint64_t){0}, message);
}

static uint64_t digest_of(struct bytes trace, size_t piece_bytes)
{
    static struct batch_space *space;
    space = space ? space : batch_space_new();
    uint64_t digest = 1;
    struct trace_sink sink = {&digest, on_header,  on_clock, on_records,
                              on_gap,  on_warning, NULL,     NULL};
    struct trace_reader *reader = trace_reader_new(&sink, space);
    const char *refusal = NULL;
    while (trace.size > 0 && !refusal) {
        struct bytes piece = bytes_isolate(bytes_take(&trace, piece_bytes));
        refusal = trace_reader_feed(reader, piece.data, piece.size);
        free((void *)piece.data);
    }
    refusal = refusal ? refusal : trace_reader_finish(reader);
    if (refusal)
        mix_text(&digest, refusal);
    trace_reader_free(reader);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct bytes trace = {bytes, size};
    REQUIRE(digest_of(trace, size) == digest_of(trace, 1 + size % 67));
    return 0;
}
