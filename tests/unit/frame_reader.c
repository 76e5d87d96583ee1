#include "proto/frames/frame_reader.h"
#include "proto/base/pack.h"
#include "proto/frames/frames.h"
#include "proto/frames/rows.h"
#include "support/peer.h"
#include "support/random.h"
#include "support/rows.h"
#include "support/test.h"

static const struct frame_origin ORIGIN = {.proc = 3, .pid = 400};
static const uint64_t ARGUMENT = UINT64_MAX;

static void free_reader(void *reader)
{
    frame_reader_free(reader);
}

static void feed(struct frame_reader *reader, const void *bytes, size_t size)
{
    memcpy(frame_reader_reserve(reader, size), bytes, size);
    frame_reader_commit(reader, size);
}

static struct frame_reader *reader_of(const void *bytes, size_t size)
{
    struct frame_reader *reader = frame_reader_new();
    test_defer(free_reader, reader);
    feed(reader, bytes, size);
    return reader;
}

static struct frame_reader *reader_of_json(const char *frame)
{
    size_t size = 0;
    const void *bytes = peer_encode(frame, &size);
    return reader_of(bytes, size);
}

static const struct frame *next_whole(struct frame_reader *reader)
{
    const struct frame *frame = frame_reader_next(reader);
    return frame && frame_reader_rows(reader) ? frame : NULL;
}

static void write_records(struct buffer *out)
{
    struct buffer value = {0};
    pack_int(&value, -5);
    struct open_frame frame = frame_begin_records(out, ORIGIN, 401, 2);
    row_write_record(out, &(struct record){10, 7, RECORD_ENTER, .unwound = false}, NULL, NULL);
    row_write_record(out, &(struct record){11, 8, RECORD_ENTER_ARG, .unwound = false},
                     &(struct record_extra){&ARGUMENT, sizeof ARGUMENT}, NULL);
    row_write_record(out, &(struct record){12, 9, RECORD_TYPED_EVENT, .unwound = false},
                     &(struct record_extra){"a\0b", 3}, &value);
    row_write_record(out, &(struct record){13, 8, RECORD_EXIT, .unwound = true}, NULL, NULL);
    row_write_record(out, &(struct record){UINT64_MAX, 7, RECORD_TAIL_EXIT, .unwound = false}, NULL,
                     NULL);
    frame.row_count = 5;
    frame_end(out, &frame);
    buffer_release(&value);
}

static void check_records(const struct frame *frame)
{
    ck_assert(frame->proc == 3 && frame->pid == 400 && frame->tid == 401 && frame->cpu == 2);
    ck_assert_uint_eq(frame->count, 5);
    const struct record_row *rows = frame->records;
    ck_assert(rows[0].kind == RECORD_ENTER && rows[0].id == 7 && rows[0].tsc == 10);
    ck_assert(rows[1].size == 1 && rows[1].args[0] == ARGUMENT);
    ck_assert(rows[2].size == 3 && memcmp(rows[2].payload, "a\0b", 3) == 0);
    ck_assert_int_eq(rows[2].value->via.i64, -5);
    ck_assert(rows[3].unwound && !rows[4].unwound && rows[4].tsc == UINT64_MAX);
}

static void write_calls(struct buffer *out)
{
    struct open_frame frame = frame_begin_calls(out, ORIGIN, 401);
    struct row_call call = {
        8, 100, 50, 20, CALL_UNWOUND, 1, &ARGUMENT, (uint8_t[]){6, 7}, 2, 2, 1, .captured = NULL};
    row_begin_call(out, &call);
    row_write_record(out, &(struct record){12, 0, RECORD_CUSTOM_EVENT, .unwound = false},
                     &(struct record_extra){"", 0}, NULL);
    row_end_call(out, &call, 9);
    frame.row_count = 1;
    frame_end(out, &frame);
}

static void check_calls(const struct frame *frame)
{
    const struct call_row *call = frame->calls;
    ck_assert(call->func_id == 8 && call->start_ns == 100 && call->duration_ns == 50);
    ck_assert(call->self_ns == 20 && call->end == CALL_UNWOUND && call->args[0] == ARGUMENT);
    ck_assert(call->depth == 2 && call->stack[1] == 7);
    ck_assert(call->event_count == 1 && call->events[0].size == 0 && call->events_omitted == 9);
}

static struct buffer sample_stream(void)
{
    struct buffer out = {0};
    frame_write_subscribed(&out, "records", 1, false);
    write_records(&out);
    frame_write_gap(&out, 3,
                    &(struct gap){400, GAP_ANY_THREAD, GAP_LOST_UNKNOWN, GAP_DAMAGED, "cut", 96,
                                  .unit = GAP_RECORDS});
    write_calls(&out);
    frame_write_end(&out, &(struct frame_counts){5, 6, 7, 8, 9}, false);
    test_defer(free, out.data);
    return out;
}

static void check_sample_frame(const struct frame *frame, size_t index)
{
    static const enum frame_type types[] = {FRAME_SUBSCRIBED, FRAME_RECORDS, FRAME_GAP, FRAME_CALLS,
                                            FRAME_END};
    ck_assert_uint_lt(index, COUNT_OF(types));
    ck_assert_int_eq(frame->type, types[index]);
    if (frame->type == FRAME_RECORDS)
        check_records(frame);
    if (frame->type == FRAME_CALLS)
        check_calls(frame);
    if (frame->type == FRAME_GAP)
        ck_assert(frame->tid == ID_NONE && frame->gap.lost == GAP_LOST_UNKNOWN &&
                  frame->gap.cause == GAP_DAMAGED && frame->gap.offset == 96);
}

TEST(frames_are_the_same_however_the_bytes_are_split)
{
    struct buffer stream = sample_stream();
    for (size_t piece = 1; piece <= stream.size; piece++) {
        struct frame_reader *reader = frame_reader_new();
        size_t frames = 0;
        size_t covered = 0;
        for (size_t at = 0; at < stream.size; at += piece) {
            feed(reader, stream.data + at, piece < stream.size - at ? piece : stream.size - at);
            for (const struct frame *frame; (frame = next_whole(reader));) {
                ck_assert_mem_eq(frame->bytes, stream.data + covered, frame->size_bytes);
                covered += frame->size_bytes;
                check_sample_frame(frame, frames++);
            }
        }
        ck_assert_uint_eq(covered, stream.size);
        frame_reader_free(reader);
    }
}

TEST(statistics_whose_total_has_wrapped_around_can_still_be_read)
{
    struct buffer out = {0};
    struct open_frame open = frame_begin_stats(&out, ORIGIN, NULL, 0);
    open.row_count = 1;
    row_write_stats(&out, 1, NULL,
                    &(struct row_stats){
                        .total_ns = 5, .nested_ns = 9, .waits.is_known = true, .unmeasured_ns = 7});
    frame_end(&out, &open);
    struct frame_reader *reader = frame_reader_new();
    feed(reader, out.data, out.size);
    ck_assert_uint_eq(next_whole(reader)->stats[0].nested_ns, 5);
    frame_reader_free(reader);
    buffer_release(&out);
}

TEST(any_encoding_is_read_and_what_is_new_is_skipped)
{
    const struct frame *frame = next_whole(
        reader_of_json("{'rows':[[0,1,2,'new'],[99,{}],[1,1,5,true,0]],'colour':[],'tid':4,"
                       "'proc':1,'type':'records'}"));
    ck_assert_uint_eq(frame->count, 2);
    ck_assert(frame->records[0].tsc == 2 && frame->records[1].unwound);

    frame = next_whole(reader_of_json("{'type':'weather','proc':'cloudy'}"));
    ck_assert(frame->type == FRAME_UNKNOWN && frame->proc == ID_NONE);
}

TEST(a_frame_may_hold_every_kind_of_msgpack_value)
{
    static const char frame[] = "\x82\xa4type\xa1x\xa1v\xdc\0\x0e"
                                "\xc4\1a\xc5\0\1a\xc6\0\0\0\1a\xc7\1ta\xca"
                                "1234\xcb"
                                "12345678\xd0x\xd3"
                                "12345678\xd4tx\xd8t"
                                "1234567812345678\xd9\1x\xdb\0\0\0\1x\xdf\0\0\0\1\1\2\xff";
    ck_assert_uint_eq(next_whole(reader_of(frame, sizeof frame))->size_bytes, sizeof frame - 1);
}

static const char *const MALFORMED[][2] = {
    {"[1]", "not a map"},
    {"{'type':7}", "type is not a string"},
    {"{'type':'records','rows':[]}", "has no proc"},
    {"{'type':'records','proc':1,'rows':[[0,1]]}", "tsc is not"},
    {"{'type':'records','proc':1,'rows':[[4,0,1,'text']]}", "payload is not bin"},
    {"{'type':'records','proc':1,'rows':[[0,4294967296,1]]}", "32 bits"},
    {"{'type':'calls','proc':1,'rows':[[1,2,-3,0,0,0,[],[],[],0]]}", "duration_ns is not"},
    {"{'type':'names','proc':1,'rows':{}}", "rows is not an array"},
    {"{'type':'paths','proc':1,'rows':[[0,1,1,1,1]]}", "not an earlier row"},
    {"{'type':'stats','proc':1,'rows':[[1,null,1,1,1,1,1,1,1,1,[5]]]}", "no count"},
    {"{'type':'stats','proc':1,'rows':[[1,null,1,1,1,1,1,1,1,1,[1920,1]]]}", "out of range"},
};

TEST_EACH(a_malformed_frame_is_a_fault_that_names_its_cause, MALFORMED)
{
    struct frame_reader *reader = reader_of_json(MALFORMED[_i][0]);
    ck_assert_ptr_null(next_whole(reader));
    assert_contains(frame_reader_fault(reader), MALFORMED[_i][1]);
}

TEST(a_huge_count_is_refused_before_its_items_arrive)
{
    static const char frame[] = "\x81\xa1x\xdd\xff\xff\xff\xff";
    struct frame_reader *reader = reader_of(frame, sizeof frame - 1);
    ck_assert_ptr_null(frame_reader_next(reader));
    assert_contains(frame_reader_fault(reader), "larger than");
}

TEST(corrupt_streams_give_frames_within_their_bytes_or_a_fault)
{
    struct buffer stream = sample_stream();
    struct random random = random_start(0);
    uint8_t *copy = test_alloc(stream.size);
    size_t faults = 0;
    for (int round = 0; round < 3000; round++) {
        memcpy(copy, stream.data, stream.size);
        for (int i = 0; i < 2; i++)
            copy[random_below(&random, stream.size)] = (uint8_t)random_next(&random);
        struct frame_reader *reader = frame_reader_new();
        feed(reader, copy, stream.size);
        size_t covered = 0;
        for (const struct frame *frame; (frame = next_whole(reader));)
            covered += frame->size_bytes;
        ck_assert_uint_le(covered, stream.size);
        faults += frame_reader_fault(reader) != NULL;
        frame_reader_free(reader);
    }
    ck_assert_uint_gt(faults, 1000);
}
