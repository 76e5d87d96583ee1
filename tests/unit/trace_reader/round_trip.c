/* What the writer writes, the trace reader and the expander give back, and llvm-xray reads. */
#include <inttypes.h>
#include <string.h>

#include "collector.h"
#include "proto/trace/fdr_writer.h"
#include "support/process.h"
#include "support/program.h"
#include "support/test.h"

static const struct model_format newest = {5, false, MODEL_LITTLE};

static void write_records(struct buffer *out, struct fdr_writer *writer,
                          const struct model_record *records, size_t count)
{
    for (const struct model_record *from = records; from < records + count; from++) {
        struct record record = {from->tsc, from->id, (uint8_t)from->kind, .unwound = false};
        record.unwound = from->kind == RECORD_EXIT && from->id % 3 == 0;
        struct record_extra extra = {from->payload, from->payload_bytes};
        if (from->kind == RECORD_ENTER_ARG)
            extra = (struct record_extra){from->args, from->arg_count * sizeof *from->args};
        fdr_write_cpu(out, writer, from->cpu, record.tsc);
        fdr_write_record(out, writer, &record, &extra);
    }
}

static void assert_model(const struct collected *all, const struct model *model)
{
    ck_assert_uint_eq(all->count, model->record_count);
    assert_records(all->records, model->records, all->count);
    for (size_t i = 0; i < all->count; i++)
        if (all->unwound[i] != (all->records[i].kind == RECORD_EXIT && all->records[i].id % 3 == 0))
            test_fail("record %zu has the wrong unwound mark", i);
}

static const struct gap gaps[] = {
    {MODEL_PID, MODEL_FIRST_TID, 12345, GAP_SUBSCRIBER_OVERFLOW, NULL, 0, GAP_RECORDS, 0},
    {MODEL_PID, MODEL_FIRST_TID, GAP_LOST_UNKNOWN, GAP_DAMAGED, "the buffer is cut short", 987,
     GAP_RECORDS, 0},
};

/* One thread's buffers, the first of which end with `gaps`. */
static struct buffer write_file(const struct model *model, size_t buffers, struct timebase clock)
{
    struct buffer out = {0};
    struct fdr_writer writer = {.pid = MODEL_PID, .tid = MODEL_FIRST_TID};
    size_t records = model->record_count / buffers;
    fdr_write_header(&out, clock.ticks_per_second, 4096);
    for (size_t i = 0; i < buffers; i++) {
        size_t start = out.size;
        fdr_write_preamble(&out, &writer);
        fdr_write_clock(&out, &writer, &clock);
        write_records(&out, &writer, model->records + i * records, records);
        if (i < COUNT_OF(gaps))
            fdr_write_gap(&out, &writer, &gaps[i]);
        fdr_write_extents(out.data + start, out.size - start);
    }
    return out;
}

TEST(a_written_file_reads_back_with_its_notes)
{
    struct timebase clock = timebase_from_anchor(2596122000, 77, 1798200000123456789);
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct random random = random_start(seed);
        struct model model = model_generate((struct model_options){newest, seed, 1, 3, 80, 0, 0});
        model.records[40].tsc -= 1000000;
        struct buffer file = write_file(&model, 3, clock);
        const struct collected *all = collect_trace(file.data, file.size, &random);
        buffer_release(&file);

        assert_model(all, &model);
        ck_assert(all->header.from_xrayd && timebase_equal(&all->clock, &clock));
        ck_assert_uint_eq(all->warning_count, 0);
        ck_assert_uint_eq(all->gap_count, COUNT_OF(gaps));
        for (size_t i = 0; i < COUNT_OF(gaps); i++) {
            ck_assert_uint_eq(all->gap_places[i], 80 * (i + 1));
            ck_assert_uint_eq(all->gaps[i].lost, gaps[i].lost);
            ck_assert_int_eq(all->gaps[i].cause, gaps[i].cause);
            ck_assert_uint_eq(all->gaps[i].offset, gaps[i].offset);
            ck_assert_pstr_eq(all->gaps[i].detail, gaps[i].detail);
        }
    }
}

TEST_EACH(llvm_xray_reads_a_thread_of_many_buffers_in_order, CLANG_VERSIONS)
{
    struct model model = model_generate((struct model_options){newest, 0, 1, 100, 9, 0, true});
    struct buffer file = write_file(&model, 100, timebase_from_anchor(1000, 1, 2));
    file_write("written.xray", file.data, file.size);
    buffer_release(&file);

    const char *yaml = output_of(test_format("llvm-xray-%d", CLANG_VERSIONS[_i]), "convert", "-f",
                                 "yaml", "--sort=false", "written.xray");
    for (const struct model_record *record = model.records;
         record < model.records + model.record_count; record++) {
        const char *part =
            test_format("cpu: %u, thread: %u, process: %u, kind: %s, tsc: %" PRIu64, record->cpu,
                        record->tid, record->pid, record_kind_names[record->kind], record->tsc);
        yaml = strstr(yaml + 1, "cpu: ");
        if (!yaml || strncmp(yaml, part, strlen(part)) != 0)
            test_fail("llvm-xray gives %.100s in place of %s", yaml ? yaml : "nothing", part);
    }
    assert_lacks(yaml + 1, "cpu: ");
}

static void deliver(struct expander *expander, struct expander_thread *thread,
                    const struct buffer *bytes, struct random *random)
{
    expander_begin(expander, thread);
    for (size_t at = 0, length = 0; at < bytes->size; at += length) {
        length = bytes->size - at;
        const uint8_t *piece = random_piece(random, bytes->data + at, &length);
        ck_assert_pstr_eq(expander_feed(expander, piece, length), NULL);
    }
    ck_assert_pstr_eq(expander_end(expander, 0), NULL);
}

TEST(one_expander_serves_the_deliveries_of_many_threads)
{
    enum { THREADS = 3, DELIVERIES = 12, RECORDS = 25 };
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct random random = random_start(seed);
        struct model model = model_generate(
            (struct model_options){newest, seed, THREADS, DELIVERIES, RECORDS, 0, 0});
        struct collected *all = collect_begin();
        struct expander *expander = expander_new(&all->sink, all->space);
        struct fdr_writer writers[THREADS] = {0};
        struct expander_thread threads[THREADS] = {0};

        for (size_t i = 0; i < DELIVERIES; i++) {
            struct buffer bytes = {0};
            if (i < THREADS) {
                threads[i].pid = MODEL_PID;
                threads[i].tid = MODEL_FIRST_TID + (uint32_t)i;
                fdr_write_preamble(&bytes, &writers[i]);
                buffer_consume(&bytes, FDR_METADATA_BYTES);
            }
            write_records(&bytes, &writers[i % THREADS], model.records + i * RECORDS, RECORDS);
            deliver(expander, &threads[i % THREADS], &bytes, &random);
            ck_assert_uint_eq(all->count, (i + 1) * RECORDS);
            buffer_release(&bytes);
        }
        expander_free(expander);
        assert_model(all, &model);
    }
}

TEST(dropped_records_are_reported_once_where_they_fell)
{
    struct collected *all = collect_begin();
    struct expander *expander = expander_new(&all->sink, all->space);
    struct expander_thread thread = {.tid = 7, .dropped = 2};
    struct fdr_metadata note = fdr_tsc_wrap(100, FDR_NOTE_DROPPED, 5);
    uint64_t words[] = {fdr_function(1, RECORD_ENTER, 1), note.low, note.high,
                        fdr_function(1, RECORD_EXIT, 1)};

    expander_begin(expander, &thread);
    expander_feed(expander, (const uint8_t *)words, sizeof words);
    expander_end(expander, 9);
    expander_begin(expander, &thread);
    expander_end(expander, 9);
    expander_free(expander);

    ck_assert_uint_eq(all->gap_count, 2);
    ck_assert(all->gaps[0].lost == 3 && all->gap_places[0] == 1 && all->gaps[0].tid == 7);
    ck_assert(all->gaps[1].lost == 4 && all->gap_places[1] == 2);
}

TEST(a_fault_in_a_delivery_keeps_the_records_before_it)
{
    struct collected *all = collect_begin();
    struct expander *expander = expander_new(&all->sink, all->space);
    struct expander_thread thread = {0};
    uint64_t words[] = {fdr_function(1, RECORD_ENTER, 1), UINT64_MAX, UINT64_MAX};

    expander_begin(expander, &thread);
    assert_contains(expander_feed(expander, (const uint8_t *)words, sizeof words), "unknown kind");
    ck_assert_uint_eq(all->count, 1);

    expander_begin(expander, &thread);
    ck_assert_pstr_eq(expander_feed(expander, (const uint8_t *)words, 11), NULL);
    assert_contains(expander_end(expander, 0), "inside a record");
    ck_assert_uint_eq(all->count, 2);
    expander_free(expander);
}

TEST(an_oversized_event_in_a_file_costs_only_itself)
{
    struct model model = model_generate((struct model_options){newest, 0, 1, 2, 5, 0, true});
    struct model_record *event = &model.records[2];
    *event =
        (struct model_record){.cpu = event[-1].cpu, .kind = RECORD_CUSTOM_EVENT, .tsc = event->tsc};
    event->payload_bytes = RECORD_PAYLOAD_MAX_BYTES + 1;
    event->payload = test_alloc(event->payload_bytes);
    struct buffer file = write_file(&model, 1, timebase_from_anchor(1000, 1, 2));
    const struct collected *all = collect_trace(file.data, file.size, NULL);
    buffer_release(&file);

    ck_assert(all->gaps[0].cause == GAP_LIMIT && all->gaps[0].lost == 1);
    ck_assert_uint_eq(all->count, 9);
    assert_records(all->records + 2, model.records + 3, 7);
}
