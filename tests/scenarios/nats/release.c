/* What version 0.1 stored and published reads as it did then. Rows may gain keys. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "bus.h"

#define RELEASE "tests/traces/release-0.1/"

static void assert_rows_as_released(const json_t *rows, const char *type, const char *file)
{
    json_t *released = process_rows(process_expect_exit(spawn("cat", source_path(file)), 0));
    rows = rows_matching(rows, test_format("{'type':'%s'}", type));
    ck_assert_uint_gt(json_array_size(released), 0);
    ck_assert_uint_eq(json_array_size(rows), json_array_size(released));
    for (size_t i = 0; i < json_array_size(released); i++) {
        const char *key;
        json_t *value;
        json_object_foreach (json_array_get(released, i), key, value)
            ck_assert_msg(json_equal(json_object_get(json_array_get(rows, i), key), value),
                          "%s differs in row %zu of %s", key, i + 1, file);
    }
}

static json_t *read_recording(const char *command, const char *option)
{
    const char *trace = source_path(RELEASE "orders.28439.xray");
    return process_rows(process_expect_exit(
        spawn("xrayctl", command, option, "--format=json", "--file", trace), 0));
}

TEST(a_released_recording_opens_whole_with_its_map)
{
    assert_rows_as_released(read_recording("subscribe", "--view=records"), "record",
                            RELEASE "records.jsonl");
    assert_rows_as_released(read_recording("subscribe", "--view=calls"), "call",
                            RELEASE "calls.jsonl");
    assert_rows_as_released(read_recording("account", "--sort=total"), "function",
                            RELEASE "account.jsonl");
}

static void publish_file(const struct bus *bus, const char *path)
{
    char bytes[4096];
    FILE *file = fopen(path, "rbe");
    ck_assert_ptr_nonnull(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    ck_assert(feof(file) && fclose(file) == 0);
    bus_publish(bus, strchr(strrchr(path, '/'), '.') + 1, bytes, size);
}

TEST(a_released_forwarders_messages_are_understood)
{
    struct bus bus = bus_start(NULL);
    struct process *account = reader_start(&bus, "account");
    struct process *calls = reader_start(&bus, "subscribe", "--view", "calls");
    glob_t messages;
    ck_assert_int_eq(glob(source_path(RELEASE "nats/[0-9]*"), 0, NULL, &messages), 0);
    for (size_t i = 0; i < messages.gl_pathc; i++)
        publish_file(&bus, messages.gl_pathv[i]);
    globfree(&messages);

    assert_rows_as_released(reader_finish(account, 1), "function", RELEASE "nats/account.jsonl");
    assert_row(rows_only(reader_finish(calls, 1), "{'type':'call','function':'handle'}"),
               "{'host':'alpha','args':[2],'stack':['main'],'events':[{'value':{'order':2}},{}]}");
}
