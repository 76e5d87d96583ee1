/* Bytes on the sockets: ingest messages, msgpack values and rows. */
#include "proto/base/extent.h"
#include "proto/base/pack.h"
#include "proto/frames/rows.h"
#include "proto/ingest/ingest_parser.h"
#include "support/random.h"
#include "support/test.h"

/* Writes what the parser gives as messages again. */
static enum ingest_step echo(struct ingest_parser *parser, struct ingest_input input,
                             struct buffer *out)
{
    for (;;) {
        enum ingest_step step = ingest_parser_step(parser, &input);
        if (step == INGEST_STEP_MORE || step == INGEST_STEP_ERROR)
            return step;
        if (step == INGEST_STEP_MESSAGE) {
            buffer_append(out, &parser->header, sizeof parser->header);
            buffer_append(out, &parser->body,
                          parser->header.size_bytes - parser->rest.size - parser->trace_left_bytes);
        }
        buffer_append(out, parser->rest.bytes, parser->rest.size);
    }
}

TEST_WITH(messages_split_anywhere_come_out_the_same, 20, TEST_TIMEOUT_S)
{
    struct random random = random_start(_i);
    struct buffer stream = {0}, echoed = {0};
    for (int i = 0; i < 100; i++) {
        uint8_t body[300];
        random_fill(&random, body, sizeof body);
        ingest_write(&stream, random_below(&random, 30), body, 64 + random_below(&random, 236),
                     NULL, 0);
    }
    struct ingest_parser parser = {0};
    for (size_t at = 0, size; at < stream.size; at += size) {
        size = 1 + random_below(&random, 1 + (uint64_t)_i * _i);
        size = size < stream.size - at ? size : stream.size - at;
        ck_assert(echo(&parser, (struct ingest_input){stream.data + at, size}, &echoed) ==
                  INGEST_STEP_MORE);
    }
    ck_assert(buffer_equal(&stream, &echoed));
    ingest_parser_release(&parser);
    buffer_release(&stream);
    buffer_release(&echoed);
}

static const struct {
    struct ingest_header header;
    const char *error;
} BAD_HEADERS[] = {
    {{4, INGEST_THREAD, 0}, "a THREAD message has 4 bytes, but needs 24"},
    {{UINT32_MAX, INGEST_HELLO, 0}, "has 4294967295 bytes; the limit is 4194304"},
    {{8, INGEST_OBJECT, 5}, "has 5 descriptors; the limit is 4"},
};

TEST_EACH(a_bad_header_is_refused_before_its_body_comes, BAD_HEADERS)
{
    struct ingest_parser parser = {0};
    struct ingest_input input = {(const uint8_t *)&BAD_HEADERS[_i].header,
                                 sizeof(struct ingest_header)};
    ck_assert_int_eq(ingest_parser_step(&parser, &input), INGEST_STEP_ERROR);
    assert_contains(parser.error, BAD_HEADERS[_i].error);
    ingest_parser_release(&parser);
}

static void random_value(struct random *random, struct buffer *out, unsigned depth)
{
    static const uint8_t filler[70000];
    static const size_t sizes[] = {0, 1, 2, 4, 8, 16, 31, 32, 255, 256, sizeof filler};
    size_t size = sizes[random_below(random, COUNT_OF(sizes))];
    size_t count = random_below(random, 20);
    uint64_t number = random_next(random) >> random_below(random, 64);
    unsigned kind = (unsigned)random_below(random, depth < 2 ? 12 : 8);
    if (kind == 0)
        pack_uint64(out, number);
    else if (kind == 1)
        pack_int64(out, ~(int64_t)number);
    else if (kind == 2)
        pack_double(out, 0.5);
    else if (kind == 3)
        pack_float(out, 0.5F);
    else if (kind == 4)
        pack_nil(out);
    else if (kind == 5)
        pack_str(out, size);
    else if (kind == 6)
        pack_bin(out, size);
    else if (kind == 7)
        pack_ext(out, size, 1);
    else if (kind < 10)
        pack_array(out, count);
    else
        pack_map(out, count);

    if (kind >= 5 && kind <= 7)
        buffer_append(out, filler, size);
    for (size_t i = 0; kind >= 8 && i < (kind < 10 ? count : 2 * count); i++)
        random_value(random, out, depth + 1);
}

TEST(the_extent_of_a_value_is_its_length_and_more_than_any_prefix)
{
    struct random random = random_start(0);
    struct buffer value = {0};
    for (int i = 0; i < 300; i++) {
        buffer_clear(&value);
        random_value(&random, &value, 0);
        size_t size = value.size;
        pack_nil(&value);
        ck_assert_uint_eq(extent_of_value(value.data, value.size), size);
        size_t prefix = random_below(&random, size);
        ck_assert_uint_gt(extent_of_value(value.data, prefix), prefix);
        ck_assert_uint_le(extent_of_value(value.data, prefix), size);
    }
    buffer_release(&value);
}

TEST(a_huge_count_shows_in_the_extent_at_once)
{
    ck_assert_uint_gt(extent_of_value((const uint8_t *)"\xdd\xff\xff\xff\xff", 5), UINT32_MAX);
}

TEST(a_run_of_plain_records_is_written_as_they_are_one_by_one)
{
    struct random random = random_start(0);
    struct buffer run = {0}, singly = {0};
    for (int round = 0; round < 500; round++) {
        struct record records[40];
        size_t count = random_below(&random, COUNT_OF(records) + 1);
        size_t plain_count = random_below(&random, count + 1);
        for (size_t i = 0; i < count; i++) {
            records[i] = (struct record){.tsc = random_next(&random),
                                         .id = (uint32_t)random_next(&random),
                                         .kind = random_below(&random, RECORD_ENTER_ARG),
                                         .extra = (uint16_t)random_next(&random)};
            if (i < plain_count)
                row_write_record(&singly, &records[i], NULL, NULL);
            else if (i == plain_count && round % 2)
                records[i].unwound = true;
            else if (i == plain_count)
                records[i].kind += RECORD_ENTER_ARG;
        }
        ck_assert_uint_eq(row_write_plain_records(&run, records, count), plain_count);
    }
    ck_assert(buffer_equal(&run, &singly));
    buffer_release(&run);
    buffer_release(&singly);
}
