#include <string.h>

#include "proto/trace/fdr.h"
#include "support/test.h"
#include "trace_reader/collector.h"

static const struct model_format formats[] = {
    {1, false, MODEL_LITTLE},
    {2, false, MODEL_LITTLE},
    {3, false, MODEL_LITTLE},
    {4, false, MODEL_LITTLE},
    {5, false, MODEL_LITTLE},
    {1, false, MODEL_BIG},
    {2, false, MODEL_BIG},
    {4, false, MODEL_BIG},
    {5, false, MODEL_BIG},
    {1, false, MODEL_BIG_AS_LLVM_READS},
    {3, false, MODEL_BIG_AS_LLVM_READS},
    {5, false, MODEL_BIG_AS_LLVM_READS},
    {1, true, MODEL_LITTLE},
    {2, true, MODEL_LITTLE},
    {3, true, MODEL_LITTLE},
    {3, true, MODEL_BIG},
};
static const struct model_format newest = {5, false, MODEL_LITTLE};

enum { BUFFERS = 3, RECORDS = 12 };

static struct model small_model(struct model_format format, uint64_t seed)
{
    return model_generate((struct model_options){format, seed, 2, BUFFERS, RECORDS, false, false});
}

TEST_EACH(a_trace_split_anywhere_gives_the_same_records, formats)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = random_start(seed);
        size_t records = seed < 2 ? RECORD_BATCH_MAX + 500 : 1 + random_below(&random, 60);
        struct model model =
            model_generate((struct model_options){formats[_i], seed, 3, 4, records, false, false});
        struct collected *all = collect_trace(model.bytes, model.size_bytes, seed ? &random : NULL);

        ck_assert_pstr_eq(all->refusal, NULL);
        ck_assert_uint_eq(all->gap_count, 0);
        ck_assert_uint_eq(all->count, model.record_count);
        assert_records(all->records, model.records, all->count);
        ck_assert_int_eq(all->header.version, formats[_i].version);
        ck_assert(all->header.constant_tsc && all->header.nonstop_tsc);
        ck_assert_uint_eq(all->clock.ticks_per_second, 2500000000);
        ck_assert(!all->clock.has_unix_time);
    }
}

static bool is_clean_end(const struct model *model, struct model_format format, size_t size)
{
    if (format.basic)
        return size % 32 == 0;
    for (size_t i = 0; i < BUFFERS; i++)
        if (size == model->buffers[i].offset)
            return true;
    return size == model->size_bytes;
}

TEST_EACH(every_prefix_gives_its_whole_records, formats)
{
    struct model model = small_model(formats[_i], 1);
    size_t whole = 0;
    for (size_t size = 0; size <= model.size_bytes; size++) {
        struct collected *all = collect_trace(model.bytes, size, NULL);
        if (whole < model.record_count && model.records[whole].head_end == size)
            whole++;
        if ((all->refusal != NULL) != (size < FDR_HEADER_BYTES) || all->count != whole)
            test_fail("%zu bytes give %zu records, not %zu", size, all->count, whole);
        /* The last may have lost its arguments. */
        assert_records(all->records, model.records, whole > 0 ? whole - 1 : 0);

        bool has_padding = formats[_i].version == 1 && !formats[_i].basic;
        size_t gaps = all->refusal || is_clean_end(&model, formats[_i], size) ? 0 : 1;
        if (all->gap_count > gaps || (all->gap_count < gaps && !has_padding))
            test_fail("%zu bytes give %zu gaps", size, all->gap_count);
    }
}

/* The offset of a record in the middle buffer that directly follows a function's exit. */
static size_t middle_record(const struct model *model, size_t *index)
{
    for (*index = RECORDS + 1; model->records[*index - 1].kind != RECORD_EXIT;)
        ++*index;
    ck_assert_uint_lt(*index, 2 * (size_t)RECORDS);
    return model->records[*index - 1].head_end;
}

static struct model model_with_exit(struct model_format format)
{
    for (uint64_t seed = 0;; seed++) {
        struct model model = small_model(format, seed);
        if (model.records[RECORDS + 3].kind == RECORD_EXIT)
            return model;
    }
}

static void assert_last_buffer_survives(const struct collected *all, const struct model *model)
{
    ck_assert_uint_ge(all->count, RECORDS);
    assert_records(all->records + all->count - RECORDS,
                   model->records + model->record_count - RECORDS, RECORDS);
}

TEST_EACH(a_corrupt_record_gives_a_gap_with_its_offset, formats)
{
    static const int fillings[] = {0xff, 0};
    for (size_t i = 0; i < COUNT_OF(fillings); i++) {
        struct model model = model_with_exit(formats[_i]);
        size_t index = 0;
        size_t offset = middle_record(&model, &index);
        memset(model.bytes + offset, fillings[i], 8);
        struct random random = random_start(i);
        struct collected *all = collect_trace(model.bytes, model.size_bytes, &random);

        ck_assert_uint_eq(all->gap_count, 1);
        ck_assert_uint_eq(all->gap_places[0], index);
        ck_assert_uint_eq(all->gaps[0].offset, offset);
        ck_assert_int_eq(all->gaps[0].cause, GAP_DAMAGED);
        ck_assert_ptr_nonnull(all->gaps[0].detail);
        ck_assert_uint_eq(all->gaps[0].tid,
                          formats[_i].basic ? GAP_ANY_THREAD : MODEL_FIRST_TID + 1);
        assert_records(all->records, model.records, index);
        assert_last_buffer_survives(all, &model);
    }
}

static const uint64_t wrong_sizes[] = {0, 70, 100, 1000, 1ULL << 35, UINT64_MAX};

TEST_EACH(a_wrong_buffer_size_spares_the_next_buffer, wrong_sizes)
{
    struct model model = small_model(newest, 3);
    memcpy(model.bytes + model.buffers[1].offset + 1, &wrong_sizes[_i], sizeof(uint64_t));
    struct collected *all = collect_trace(model.bytes, model.size_bytes, NULL);

    ck_assert_uint_eq(all->gap_count, 1);
    assert_records(all->records, model.records, all->gap_places[0]);
    ck_assert_uint_eq(all->count, all->gap_places[0] + RECORDS);
    assert_last_buffer_survives(all, &model);
}

TEST_EACH(damage_reads_the_same_however_it_is_split, formats)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = random_start(seed);
        struct model model = small_model(formats[_i], seed);
        for (int i = 0; i < 4; i++)
            random_fill(&random, model.bytes + 32 + random_below(&random, model.size_bytes - 36),
                        4);

        const struct collected *all = collect_trace(model.bytes, model.size_bytes, NULL);
        size_t count = all->count;
        size_t gap_count = all->gap_count;
        size_t size = count * sizeof *all->records;
        const struct model_record *records = memcpy(test_alloc(size + 1), all->records, size);

        all = collect_trace(model.bytes, model.size_bytes, &random);
        ck_assert_uint_eq(all->count, count);
        ck_assert_uint_eq(all->gap_count, gap_count);
        assert_records(all->records, records, count);
    }
}

TEST(a_seek_ends_a_cut_buffer_and_starts_another)
{
    struct model model = model_with_exit(newest);
    size_t index = 0;
    size_t cut = middle_record(&model, &index);
    struct collected *all = collect_begin();
    struct trace_reader *reader = trace_reader_new(&all->sink, all->space);

    trace_reader_feed(reader, model.bytes, cut + 3);
    trace_reader_seek(reader, model.buffers[2].offset);
    trace_reader_feed(reader, model.bytes + model.buffers[2].offset, model.buffers[2].size_bytes);
    ck_assert_pstr_eq(trace_reader_finish(reader), NULL);
    trace_reader_free(reader);

    ck_assert_uint_eq(all->gap_count, 1);
    ck_assert_uint_eq(all->gaps[0].offset, cut);
    ck_assert_uint_eq(all->count, index + RECORDS);
    assert_last_buffer_survives(all, &model);
}

TEST(stock_typed_events_give_one_warning)
{
    struct model model = model_generate((struct model_options){newest, 0, 2, 4, 100, false, false});
    ck_assert_uint_eq(collect_trace(model.bytes, model.size_bytes, NULL)->warning_count, 1);
    model = model_generate((struct model_options){newest, 0, 2, 4, 100, false, true});
    ck_assert_uint_eq(collect_trace(model.bytes, model.size_bytes, NULL)->warning_count, 0);
}

TEST(the_runtimes_fallback_clock_is_unix_time)
{
    size_t size = 0;
    const char *bytes = file_read(source_path("tests/traces/fdr-plain-notsc.clang19.xray"), &size);
    const struct collected *all = collect_trace((const uint8_t *)bytes, size, NULL);
    ck_assert(all->clock.has_unix_time);
    ck_assert_uint_eq(timebase_time_ns(&all->clock, all->records[5].tsc), all->records[5].tsc);
}

static const struct {
    const char *start;
    const char *verdict;
} other_files[] = {
    {"forpyarx", "profiling-mode"},
    {"---\nheader:\n  version: 3\n", "a trace in YAML"},
    {"---\n- { id: 1, address: 0x1", "--instr-map"},
    {"\x1f\x8b\x08", "gzip"},
    {"\x28\xb5\x2f\xfd", "zstd"},
    {"\3757zXZ", "xz"},
    {"\177ELF", "ELF binary"},
    {"Dear diary", "not an XRay trace"},
    {"\6", "known version"},
};

TEST_EACH(what_is_not_a_trace_is_named, other_files)
{
    uint8_t bytes[100] = {0};
    memcpy(bytes, other_files[_i].start, strlen(other_files[_i].start));
    struct random random = random_start(0);
    assert_contains(collect_trace(bytes, sizeof bytes, &random)->refusal, other_files[_i].verdict);
}

static const uint8_t FILLS[] = {0x00, 0x5a, 0xff};

TEST_EACH(basic_damage_that_begins_inside_a_record_stays_local, FILLS)
{
    enum { COUNT = 40, SPOILT_BYTES = 70, RECORD_BYTES = 32 };
    struct model model = model_generate(
        (struct model_options){{3, true, MODEL_LITTLE}, 1, 2, 2, COUNT / 2, false, false});
    uint8_t *bytes = test_alloc(model.size_bytes);
    for (size_t at = model.size_bytes / 4; at < model.size_bytes / 2; at++) {
        memcpy(bytes, model.bytes, model.size_bytes);
        memset(bytes + at, FILLS[_i], SPOILT_BYTES);
        struct collected *all = collect_trace(bytes, model.size_bytes, NULL);
        ck_assert_uint_ge(all->gap_count, 1);
        ck_assert_uint_ge(all->count, COUNT - SPOILT_BYTES / RECORD_BYTES - 2);
        assert_records(all->records + all->count - 5, model.records + COUNT - 5, 5);
    }
}
