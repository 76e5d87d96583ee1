/* Text says what is known of a process's beginning and end, and JSON keeps its released values. */
#include <string.h>

#include "support/errands.h"
#include "support/load.h"
#include "support/mock.h"
#include "support/scenario.h"
#include "support/watch.h"

TESTS_MOSTLY_WAIT;

static struct process *text_viewer_start(void)
{
    struct process *viewer = spawn("xrayctl", "subscribe");
    process_wait_error(viewer, "no process is connected");
    return viewer;
}

TEST(a_server_that_is_stopped_by_a_signal_has_merely_ended)
{
    daemon_start(NULL);
    struct process *text = text_viewer_start(), *json = watch_start(NULL);
    struct process *server = errands_start(scratch_path(""));
    process_wait_line(text, test_format("== errands[%d] is connected", server->pid));
    process_stop(server);
    process_wait_line(text, test_format("== errands[%d] ended", server->pid));
    process_wait_row(json, "{'state':'died'}");
    assert_lacks(process_output(json), "cut_off");
}

TEST(a_recording_that_was_stopped_does_not_say_that_its_process_exited)
{
    daemon_start(NULL);
    struct process *server = errands_start(scratch_path(""));
    struct process *recorder = spawn("xrayctl", "record", "-o", "out");
    WAIT_UNTIL(patched_count(server->pid) > 0);
    errands_do(server, "work 1");
    ck_assert_int_eq(process_stop(recorder), 0);
    const char *text = output_of("xrayctl", "subscribe", "--file",
                                 test_format("out/errands.%d.xray", server->pid));
    assert_contains(text, ": its trace ends\n");
    assert_lacks(text, "exited");
}

static const bool SAYS_GOODBYE[] = {true, false};

TEST_EACH(a_process_that_outlives_its_connection_is_no_longer_traced, SAYS_GOODBYE)
{
    daemon_start(NULL);
    struct process *text = text_viewer_start(), *json = watch_start(NULL);
    struct peer *mock = mock_start("leaver");
    mock_send(mock, SAYS_GOODBYE[_i] ? MOCK_GOODBYE : MOCK_RINGS, &(uint32_t){1}, sizeof(uint32_t));
    process_wait_line(text, "] is no longer traced");
    process_wait_row(
        json, test_format("{'state':'%s','cut_off':true}", SAYS_GOODBYE[_i] ? "exited" : "died"));
}

/* Its last PATCH is by then older than the time that it has for answering one. */
TEST(an_idle_process_is_asked_for_its_last_records_and_not_blamed)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json", "--duration", "3s");
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct peer *mock = mock_start("idle");
    uint64_t serial = mock_wait_patch(mock);
    mock_calls(mock, 1, 1);
    mock_answer(mock, serial);
    process_expect_exit(viewer, 0);
    assert_lacks(process_errors(viewer), "not answered");
    ck_assert_uint_eq(rows_count(process_rows(viewer), "{'type':'record'}"), 2);
}
