/* Captured values on their way through FDR, and the plans that a producer will accept. */
#include <stdlib.h>

#include "proto/ingest/capture.h"
#include "proto/trace/expander.h"
#include "proto/trace/fdr_writer.h"
#include "support/test.h"

struct stream {
    struct buffer bytes;
    struct fdr_writer writer;
};

static void put_value(struct stream *stream, uint32_t id, bool is_first, const char *key,
                      const char *text)
{
    struct captured value = {CAPTURED_TEXT, key, strlen(key), .text = text,
                             .text_bytes = strlen(text)};
    fdr_write_value(&stream->bytes, &stream->writer, id, is_first, &value);
}

static void put_record(struct stream *stream, struct record record)
{
    record.tsc = stream->writer.base_tsc + 10;
    fdr_write_record(&stream->bytes, &stream->writer, &record,
                     &(struct record_extra){&(uint64_t){7}, sizeof(uint64_t)});
}

static void on_records(void *context, const struct record_batch *batch)
{
    const char **seen = context;
    for (const struct record *record = batch->records; record < batch->records + batch->count;
         record++) {
        *seen = test_format("%s %u@%d", *seen, record->id, (int)record->tsc);
        struct record_extra list =
            record->has_values ? batch->values[record->extra] : (struct record_extra){0};
        for (struct captured value; captured_next(&list, &value);)
            *seen = test_format("%s,%.*s=%.*s", *seen, (int)value.key_bytes, value.key,
                                (int)value.text_bytes, value.text);
    }
}

static void on_gap(void *context, const struct gap *gap)
{
    *(const char **)context = test_format("%s gap%d", *(const char **)context, (int)gap->lost);
}

/* `cut` splits the bytes in two pieces; or in two deliveries, with another thread's between. */
static const char *expand(const struct stream *stream, size_t cut, bool ends_delivery)
{
    const char *seen = "";
    struct batch_space *space = batch_space_new();
    struct expander *expander =
        expander_new(&(struct trace_sink){&seen, .records = on_records, .gap = on_gap}, space);
    struct expander_thread thread = {.tid = 1}, other = {.tid = 2};
    expander_begin(expander, &thread);
    ck_assert_ptr_null(expander_feed(expander, stream->bytes.data, cut));
    if (ends_delivery) {
        ck_assert_ptr_null(expander_end(expander, 0));
        expander_begin(expander, &other);
        uint64_t entry = fdr_function(1, RECORD_ENTER, 5);
        ck_assert_ptr_null(expander_feed(expander, (const uint8_t *)&entry, sizeof entry));
        ck_assert_ptr_null(expander_end(expander, 0));
        expander_begin(expander, &thread);
    }
    ck_assert_ptr_null(expander_feed(expander, stream->bytes.data + cut, stream->bytes.size - cut));
    ck_assert_ptr_null(expander_end(expander, 0));
    expander_free(expander);
    batch_space_free(space);
    return seen;
}

TEST(values_reach_their_own_record_however_the_bytes_are_split)
{
    struct stream stream = {0};
    put_value(&stream, 1, true, "path", "/a/text/of/several/pieces");
    put_value(&stream, 1, false, "mode", "");
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER_ARG});
    put_value(&stream, 1, true, "return", "ok");
    put_record(&stream, (struct record){.id = 2, .kind = RECORD_EXIT, .unwound = true});
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_EXIT});
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER});
    for (size_t cut = 0; cut <= stream.bytes.size; cut++)
        ck_assert_str_eq(expand(&stream, cut, false),
                         " 1@10,path=/a/text/of/several/pieces,mode= 2@20 1@30,return=ok 1@40");
    buffer_release(&stream.bytes);
}

TEST(values_wait_for_their_own_threads_next_delivery)
{
    struct stream stream = {0};
    put_value(&stream, 1, true, "a", "mine");
    size_t cut = stream.bytes.size;
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER});
    ck_assert_str_eq(expand(&stream, cut, true), " 1@5 1@10,a=mine");
    buffer_release(&stream.bytes);
}

TEST(values_never_go_to_another_call)
{
    struct stream stream = {0};
    put_value(&stream, 1, true, "a", "interrupted");
    put_record(&stream, (struct record){.id = 2, .kind = RECORD_ENTER});
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER});
    put_value(&stream, 1, true, "a", "lost");
    fdr_write_gap(&stream.bytes, &stream.writer, &(struct gap){.lost = 3});
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER});
    put_value(&stream, 1, true, "a", "outer");
    put_value(&stream, 1, true, "b", "inner");
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_ENTER});
    struct fdr_metadata no_bytes =
        note_encode(&(struct note){FDR_NOTE_VALUE, stream.writer.base_tsc, 3, NULL, 100},
                    NOTE_RECORDS(100) - 1);
    buffer_append(&stream.bytes, &no_bytes, sizeof no_bytes);
    put_record(&stream, (struct record){.id = 1, .kind = RECORD_EXIT});
    ck_assert_str_eq(expand(&stream, 0, false), " 2@10 1@20 gap3 1@30 1@40,b=inner 1@50");
    buffer_release(&stream.bytes);
}

#define PLAN(...)                                                                                  \
    {                                                                                              \
        .size_bytes = sizeof(struct capture_plan) + 8, .key_bytes = 1, __VA_ARGS__                 \
    }

static const struct {
    bool is_valid;
    struct capture_plan plan;
} PLANS[] = {
    {true, PLAN(.form = CAPTURE_SIGNED, .bit_count = 64, .value = {1, {248}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 64, .value = {1, {249}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 8, .value = {2, {255, 0}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 8, .value = {1, {-8}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 0, .value = {1, {0}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_offset = 1, .bit_count = 64, .value = {1, {0}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 8, .value = {CAPTURE_PATH_MAX + 1, {0}})},
    {false, PLAN(.form = CAPTURE_SIGNED, .bit_count = 8, .value = {1, {0}}, .label_count = 1)},
    {false, PLAN(.form = CAPTURE_FLOAT, .bit_count = 128, .value = {1, {0}})},
    {true, PLAN(.form = CAPTURE_TEXT, .value = {2, {0, 0}})},
    {false, PLAN(.form = CAPTURE_TEXT, .value = {1, {0}})},
    {false,
     PLAN(.form = CAPTURE_BYTES, .bit_count = 64, .value = {2, {0, 0}}, .length = {1, {256}})},
    {false, PLAN(.form = CAPTURE_FORM_COUNT, .bit_count = 8, .value = {1, {0}})},
};

TEST_EACH(a_plan_that_reaches_outside_itself_or_the_registers_is_invalid, PLANS)
{
    size_t size = PLANS[_i].plan.size_bytes;
    struct capture_plan *plan = memcpy(test_alloc(size), &PLANS[_i].plan, sizeof *plan);
    ck_assert_int_eq(capture_plan_valid(plan, size), PLANS[_i].is_valid);
    ck_assert(!capture_plan_valid(plan, size - 1));
}

TEST(an_extension_must_fit_and_its_conditions_stay_within_the_registers)
{
    struct {
        struct capture_plan plan;
        struct capture_extension extension;
        char key[8];
    } whole = {.plan = {sizeof whole, .form = CAPTURE_NAME, .is_extended = 1, .key_bytes = 1},
               .extension = {1, .conditions = {{.path = {1, {248}}, .bit_count = 64}}}};
    ck_assert(capture_plan_valid(&whole.plan, sizeof whole));
    whole.extension.conditions[0].path.offsets[0]++;
    ck_assert(!capture_plan_valid(&whole.plan, sizeof whole));
    whole.extension.condition_count = 0;
    whole.plan.size_bytes = sizeof whole.plan + 8;
    ck_assert(!capture_plan_valid(&whole.plan, sizeof whole));
}

TEST(a_value_in_a_variant_is_spelled_as_in_rust_unless_it_is_cut_short)
{
    static const char bytes[] = {CAPTURED_IN_VARIANT, 1, 'k', 3, 'O', 'k', '(', CAPTURED_TEXT, 'x'};
    struct captured value;
    struct buffer out = {0};
    ck_assert(captured_parse(bytes, sizeof bytes, &value));
    captured_pack_value(&out, &value);
    ck_assert_str_eq(test_format("%.*s", (int)out.size - 1, out.data + 1), "Ok(\"x\")");
    buffer_release(&out);
    for (size_t size = 0; size < sizeof bytes - 1; size++)
        ck_assert(!captured_parse(memcpy(test_alloc(size + 1), bytes, size), size, &value));
}
