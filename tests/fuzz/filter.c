/* A filter, a name and a payload. An error is fit to show; a partial verdict is never wrong. */
#include "fuzz.h"

#include "proto/base/utf8.h"
#include "proto/filter/filter.h"

static void judge(struct filter *filter, const char *name, struct bytes payload)
{
    struct filter_event events[] = {
        {.data = payload.data, .size_bytes = payload.size},
        {payload.data, payload.size, true, 1, name, ENCODING_MSGPACK},
    };
    struct filter_subject subject = {
        .known = FILTER_ALL_FIELDS,
        .name_bits = filter_match_name(filter, FILTER_PROCESS, name) |
                     filter_match_name(filter, FILTER_FUNCTION, name) |
                     filter_match_name(filter, FILTER_STACK, name),
        .pid = 1,
        .arg0 = -payload.size,
        .duration_ns = payload.size * NS_PER_MS,
        .events = events,
        .event_count = 2,
    };
    enum verdict full = filter_evaluate(filter, &subject);
    REQUIRE(full != VERDICT_MAYBE);
    REQUIRE(full == VERDICT_NO || subject.duration_ns >= filter_min_duration_ns(filter));
    subject.known = (unsigned)(payload.size * 40503) & FILTER_ALL_FIELDS;
    enum verdict partial = filter_evaluate(filter, &subject);
    REQUIRE(partial == VERDICT_MAYBE || partial == full || filter_failure(filter));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct bytes rest = {bytes, size};
    struct bytes text = bytes_isolate(bytes_take_part(&rest));
    struct bytes name_bytes = bytes_take_part(&rest);
    char *name = strndup((const char *)name_bytes.data, name_bytes.size);
    for (enum filter_scope scope = FILTER_RECORDS; scope <= FILTER_FUNCTIONS; scope++) {
        struct filter_error error;
        struct filter *filter = filter_compile((const char *)text.data, text.size, scope, &error);
        if (filter) {
            judge(filter, name, rest);
        } else {
            REQUIRE(error.column >= 1 && error.column <= text.size + 1);
            REQUIRE(*error.message && utf8_valid(error.message, strlen(error.message)));
        }
        filter_free(filter);
    }
    free(name);
    free((void *)text.data);
    return 0;
}
