/* Neither attaching nor `stacks` changes the result of a system call. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/proc.h"
#include "support/scenario.h"

#define unlinked(source) program_build(source, .without_producer = true)

static const char *pid_of(const struct process *process)
{
    return test_format("%d", process->pid);
}

static const char *const TRANSFERS[] = {"write",   "writev",    "sendmsg", "sendfile",
                                        "waitall", "getrandom", "urandom"};

TEST_EACH(a_large_transfer_stays_whole, TRANSFERS)
{
    struct process *program = spawn(unlinked("attach/transfers.c"), TRANSFERS[_i]);
    process_wait_line(program, "ready");
    for (int i = 0; i < 3; i++) {
        assert_contains(output_of("xrayctl", "stacks", "-p", pid_of(program)), "main");
        assert_contains(output_of("xrayctl", "functions", "-p", pid_of(program)), "transfer");
    }
    assert_contains(process_output(process_expect_exit(program, 0)), "fine");
}

TEST(a_transfer_whose_reader_stalls_is_finished_with_no_tracer)
{
    struct process *program = spawn(unlinked("attach/transfers.c"), "stalled");
    process_wait_line(program, "ready");
    /* It goes on until it finds the thread running, and so stops it within a write. */
    process_wait(spawn("xrayctl", "functions", "-p", pid_of(program)));
    assert_contains(process_output(process_expect_exit(program, 0)), "fine");
}

/* A stop would count as one more sleep. */
TEST(a_wait_whose_timeout_would_start_over_is_left_alone)
{
    struct process *waiter = spawn(unlinked("attach/waiting.c"), "recv", "600000");
    process_wait_call(waiter, SYS_recvfrom);
    const char *id = pid_of(waiter);
    WAIT_UNTIL(row_int(rows_only(process_rows(run("xrayctl", "stacks", "-p", id, "--format=json")),
                                 "{'type':'stack'}"),
                       "asleep_ns") > 10 * 1000 * 1000);
    const char *sleeps = thread_status(waiter->pid, "voluntary_ctxt_switches");
    assert_contains(output_of("xrayctl", "stacks", "-p", id), "wait_once");
    assert_contains(process_errors(process_expect_exit(spawn("xrayctl", "functions", "-p", id), 1)),
                    "whose timeout would start over");
    ck_assert_str_eq(thread_status(waiter->pid, "voluntary_ctxt_switches"), sleeps);
}

TEST(a_thread_that_waits_on_a_socket_again_and_again_is_borrowed_as_a_wait_begins)
{
    struct process *waiter = spawn(unlinked("attach/waiting.c"), "recv", "50", "again");
    process_wait_call(waiter, SYS_recvfrom);
    assert_contains(output_of("xrayctl", "functions", "-p", pid_of(waiter)), "wait_once");
    ck_assert(process_is_running(waiter));
}

TEST(a_wait_that_has_timed_out_but_has_yet_to_return_does_not_start_over)
{
    struct process *waiter = spawn(unlinked("attach/starved.c"));
    process_wait_call(waiter, SYS_recvfrom);
    WAIT_UNTIL(*thread_status(waiter->pid, "State") == 'R' || *process_output(waiter));
    assert_contains(output_of("xrayctl", "stacks", "-p", pid_of(waiter)), "spin");
    assert_contains(process_output(process_expect_exit(waiter, 0)), "timed out once");
}

TEST(a_socket_with_no_timeout_is_no_obstacle)
{
    struct process *waiter = spawn(unlinked("attach/waiting.c"), "recv", "0");
    process_wait_call(waiter, SYS_recvfrom);
    if (syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF)
        test_skip("a socket's timeout cannot be read without pidfd_getfd");
    assert_contains(output_of("xrayctl", "stacks", "-p", pid_of(waiter)), "main");
    assert_contains(output_of("xrayctl", "functions", "-p", pid_of(waiter)), "wait_once");
    process_wait_call(waiter, SYS_recvfrom);
}
