#include <jansson.h>
#include <msgpack.h>

#include "proto/filter/payload.h"
#include "support/random.h"
#include "support/test.h"

#define BYTES(text) text, sizeof(text) - 1

static const struct example {
    enum event_encoding encoding;
    const char *payload;
    size_t payload_size;
    const char *value; /* NULL if it does not parse. */
    size_t value_size;
} examples[] = {
    {ENCODING_BYTES, BYTES("hi"), NULL, 0},
    {ENCODING_TEXT, BYTES("hi"), BYTES("\xa2hi")},
    {ENCODING_TEXT, NULL, 0, BYTES("\xa0")},
    {ENCODING_TEXT, BYTES("h\xff"), NULL, 0},
    {ENCODING_JSON, BYTES(" {\"k\": [1, -1, true, null]}\n\0"),
     BYTES("\x81\xa1k\x94\x01\xff\xc3\xc0")},
    {ENCODING_JSON, BYTES("18446744073709551615"), BYTES("\xcf\xff\xff\xff\xff\xff\xff\xff\xff")},
    {ENCODING_JSON, BYTES("18446744073709551616"), BYTES("\xcb\x43\xf0\0\0\0\0\0\0")},
    {ENCODING_JSON, BYTES("-9223372036854775808"), BYTES("\xd3\x80\0\0\0\0\0\0\0")},
    {ENCODING_JSON, BYTES("\"\\ud83d\\ude00\\ud800\\\\x\""), BYTES("\xa9😀\xef\xbf\xbd\\x")},
    {ENCODING_JSON, NULL, 0, NULL, 0},
    {ENCODING_JSON, BYTES("1e999"), NULL, 0},
    {ENCODING_JSON, BYTES("[1,]"), NULL, 0},
    {ENCODING_JSON, BYTES("{} {}"), NULL, 0},
    {ENCODING_MSGPACK, BYTES("\x81\xa1k\x92\xd0\x80\xc4\x01\xff"),
     BYTES("\x81\xa1k\x92\xd0\x80\xc4\x01\xff")},
    {ENCODING_MSGPACK, BYTES("\x81\xfb\xc0"), BYTES("\x81\xa2-5\xc0")},
    {ENCODING_MSGPACK, BYTES("\xd5\xffhi"), BYTES("\xc4\x02hi")},
    {ENCODING_MSGPACK, NULL, 0, NULL, 0},
    {ENCODING_MSGPACK, BYTES("\x81\x90\xc0"), NULL, 0},
    {ENCODING_MSGPACK, BYTES("\xa1\xff"), NULL, 0},
    {ENCODING_MSGPACK, BYTES("\xdd\xff\xff\xff\xff"), NULL, 0},
    {ENCODING_MSGPACK, BYTES("\xc1"), NULL, 0},
    {ENCODING_MSGPACK, BYTES("\x01\x02"), NULL, 0},
};

TEST_EACH(a_payload_gives_its_value_or_nothing, examples)
{
    const struct example *example = &examples[_i];
    struct buffer out = {0};
    buffer_append(&out, "!", 1);
    bool parsed = payload_decode(example->encoding, example->payload, example->payload_size, &out);
    ck_assert_int_eq(parsed, example->value != NULL);
    ck_assert_uint_eq(out.size, 1 + example->value_size);
    ck_assert_int_eq(out.data[0], '!');
    if (parsed)
        ck_assert_mem_eq(out.data + 1, example->value, example->value_size);
    buffer_release(&out);
}

TEST(nesting_is_limited)
{
    struct buffer out = {0};
    for (size_t depth = PAYLOAD_DEPTH_MAX; depth <= PAYLOAD_DEPTH_MAX + 1; depth++) {
        char *text = test_alloc(2 * depth);
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        bool allowed = depth == PAYLOAD_DEPTH_MAX;
        ck_assert_int_eq(payload_decode(ENCODING_JSON, text, 2 * depth, &out), allowed);
        memset(text, 0x91, depth);
        text[depth] = 0;
        ck_assert_int_eq(payload_decode(ENCODING_MSGPACK, text, depth + 1, &out), allowed);
    }
    buffer_release(&out);
}

static json_t *json_from(const msgpack_object *object)
{
    json_t *json;
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(object->via.f64);
    case MSGPACK_OBJECT_STR:
        return json_stringn(object->via.str.size ? object->via.str.ptr : "", object->via.str.size);
    case MSGPACK_OBJECT_ARRAY:
        json = json_array();
        for (size_t i = 0; i < object->via.array.size; i++)
            json_array_append_new(json, json_from(&object->via.array.ptr[i]));
        return json;
    case MSGPACK_OBJECT_MAP:
        json = json_object();
        for (size_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *pair = &object->via.map.ptr[i];
            json_object_setn_new(json, pair->key.via.str.ptr, pair->key.via.str.size,
                                 json_from(&pair->val));
        }
        return json;
    default:
        return json_null();
    }
}

static bool unpacks_to(const struct buffer *value, const json_t *expected)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t used = 0;
    bool whole = msgpack_unpack_next(&unpacked, (const char *)value->data, value->size, &used) ==
                 MSGPACK_UNPACK_SUCCESS;
    json_t *actual = whole ? json_from(&unpacked.data) : NULL;
    bool equal = used == value->size && json_equal(actual, expected);
    json_decref(actual);
    msgpack_unpacked_destroy(&unpacked);
    return equal;
}

static bool check_against_jansson(const char *text, size_t size)
{
    struct buffer value = {0};
    struct buffer again = {0};
    json_t *expected = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool parsed = payload_decode(ENCODING_JSON, text, size, &value);
    if (parsed != (expected != NULL) || (parsed && !unpacks_to(&value, expected)))
        test_fail("Jansson reads this differently: %.*s", (int)size, text);
    if (parsed && !(payload_decode(ENCODING_MSGPACK, value.data, value.size, &again) &&
                    unpacks_to(&again, expected)))
        test_fail("this changes when it is read as msgpack: %.*s", (int)size, text);
    json_decref(expected);
    buffer_release(&value);
    buffer_release(&again);
    return parsed;
}

TEST(damaged_json_is_read_as_jansson_reads_it)
{
    static const char document[] =
        "{\"k\": [0, -12, 3.5e-2, 70000, -40000, 5000000000, true, false, null, {}, []], \"k\": 1,"
        " \"m\": {\"s\": \"é\\u00e9\\u20ac\\n\\\"\\/ and text beyond thirty-one bytes\"},"
        " \"n\": [1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]}";
    static const char damage[] = "{}[],:\"\\ \n01-+.eu\xc3";
    size_t parsed = 0;
    for (uint64_t round = 0; round < 20000; round++) {
        struct random random = random_start(round);
        char text[sizeof document];
        memcpy(text, document, sizeof text);
        for (uint64_t edits = random_below(&random, 3); edits > 0; edits--)
            text[random_below(&random, sizeof text - 1)] =
                damage[random_below(&random, sizeof damage - 1)];
        size_t size = round % 8 ? sizeof text - 1 : random_below(&random, sizeof text);
        parsed += check_against_jansson(text, size);
    }
    ck_assert(parsed > 5000 && parsed < 15000);
}
