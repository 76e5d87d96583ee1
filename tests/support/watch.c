#include "watch.h"

#include <string.h>

#include "rows.h"
#include "test.h"

enum { WORDS_MAX = 64 };

static struct process *subscribe_start(const char *const *options, const char *const *command)
{
    const char *const *parts[] = {ARGS("xrayctl", "subscribe", "--format", "json"), options,
                                  command ? ARGS("--") : NULL, command};
    const char **words = test_alloc(WORDS_MAX * sizeof *words);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (const char *const *word = parts[i]; word && *word; word++) {
            ck_assert_uint_lt(count + 1, WORDS_MAX);
            words[count++] = *word;
        }
    }
    return process_start((struct process_options){.argv = words});
}

struct process *watch_start(const char *const *options)
{
    struct process *viewer = subscribe_start(options, NULL);
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

json_t *watch_to_end(struct process *viewer, pid_t pid)
{
    json_t *rows = row_keep(json_array());
    for (json_t *row; (row = process_next_row(viewer));) {
        if (json_integer_value(json_object_get(row, "pid")) != pid)
            continue;
        json_array_append(rows, row);
        const char *state = json_string_value(json_object_get(row, "state"));
        if (state && strcmp(state, "started") != 0)
            return rows;
    }
    test_fail("the viewer ended before process %d did", (int)pid);
}

json_t *watch_command(const char *const *options, const char *const *command)
{
    return process_rows(process_expect_exit(subscribe_start(options, command), 0));
}

const char *rows_column(const json_t *rows, const char *pattern, const char *key)
{
    const char *text = "";
    const json_t *matching = rows_matching(rows, pattern);
    for (size_t i = 0; i < json_array_size(matching); i++) {
        const json_t *value = json_object_get(json_array_get(matching, i), key);
        text = test_format("%s%s%s", text, i > 0 ? " " : "",
                           json_is_string(value) ? json_string_value(value) : row_dump(value));
    }
    return text;
}

struct tally watch_tally(struct peer *peer)
{
    struct tally tally = {0};
    for (const msgpack_object *frame; (frame = peer_next_object(peer));) {
        const msgpack_object *rows = frame_field(frame, "rows");
        const msgpack_object *lost = frame_field(frame, "lost");
        if (field_is_text(frame_field(frame, "type"), "records"))
            tally.delivered += rows->via.array.size;
        if (field_is_text(frame_field(frame, "type"), "gap")) {
            ck_assert_int_eq(lost->type, MSGPACK_OBJECT_POSITIVE_INTEGER);
            tally.lost += lost->via.u64;
        }
        tally.died = field_is_text(frame_field(frame, "state"), "died");
        if (tally.died || field_is_text(frame_field(frame, "state"), "exited"))
            return tally;
    }
    test_fail("the daemon closed the connection before a process ended");
}
