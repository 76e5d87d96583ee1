/* Who sees what is the kernel's word, and nothing that a producer passes or claims changes it. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/ledger.h"
#include "support/load.h"
#include "support/mock.h"
#include "support/scenario.h"

#define RECORDS "{'op':'subscribe'}"
#define ADMINS "admin_group = 61000"

enum {
    ADMIN_GROUP = 61000,
    ALICE = 61001,
    BOB = 61002,
    CAROL = 61003,
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW
};

static struct process *xrayctl_as(uid_t uid, gid_t group, const char *const *argv)
{
    return process_start((struct process_options){.argv = argv, .uid = uid, .extra_group = group});
}

static struct process *viewer_start(uid_t uid, gid_t group)
{
    struct process *viewer =
        xrayctl_as(uid, group, ARGS("xrayctl", "subscribe", "--format", "json"));
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

static size_t rows_about(const json_t *rows, const struct process *process)
{
    return rows_count(rows, test_format("{'pid':%d}", process->pid));
}

TEST(a_user_patches_only_their_own_processes)
{
    daemon_start(ADMINS);
    struct process *alices = load_start(ALICE), *bobs = load_start(BOB);
    WAIT_UNTIL(daemon_counter("producers") == 2);
    viewer_start(ALICE, 0);
    WAIT_UNTIL(patched_count(alices->pid) > 0);

    const char *filter = test_format("uid == %d || pid == %d", BOB, bobs->pid);
    struct process *prying =
        xrayctl_as(ALICE, 0, ARGS("xrayctl", "subscribe", "--format", "json", "--filter", filter));
    process_wait_row(prying, "{'type':'subscribed'}");
    load_run(bobs, "calls 10");
    ck_assert_int_eq(process_stop(prying), 0);
    ck_assert_int_eq(patched_count(bobs->pid), 0);
    ck_assert_int_eq(daemon_counter("records_total"), 0);
}

static const struct {
    uid_t uid;
    gid_t group;
    bool sees_alice, sees_bob;
} VIEWERS[] = {
    {ALICE, 0, true, false}, {BOB, ALICE, false, true},        {CAROL, 0, false, false},
    {0, 0, true, true},      {CAROL, ADMIN_GROUP, true, true}, {ADMIN_GROUP, 0, true, true},
};

/* They all ask the same, so the daemon would share one stream among them if it could. */
TEST(a_user_sees_only_their_own_and_root_and_the_admin_group_see_all)
{
    daemon_start(ADMINS);
    struct process *alices = load_start(ALICE), *viewers[COUNT_OF(VIEWERS)];
    for (size_t i = 0; i < COUNT_OF(VIEWERS); i++)
        viewers[i] = viewer_start(VIEWERS[i].uid, VIEWERS[i].group);
    struct process *bobs = load_start_traced(BOB);
    WAIT_UNTIL(patched_count(alices->pid) > 0);
    load_run(alices, "calls 1");
    load_run(bobs, "calls 1");

    for (size_t i = 0; i < COUNT_OF(VIEWERS); i++) {
        uid_t uid = VIEWERS[i].uid;
        gid_t group = VIEWERS[i].group;
        process_signal(viewers[i], SIGTERM);
        struct process *views[] = {
            viewers[i],
            xrayctl_as(uid, group, ARGS("xrayctl", "ps", "--format", "json")),
            xrayctl_as(uid, group, ARGS("xrayctl", "functions", "--format", "json")),
        };
        for (size_t view = 0; view < COUNT_OF(views); view++) {
            json_t *rows = process_rows(process_expect_exit(views[view], 0));
            ck_assert_int_eq(rows_about(rows, alices) > 0, VIEWERS[i].sees_alice);
            ck_assert_int_eq(rows_about(rows, bobs) > 0, VIEWERS[i].sees_bob);
        }
        ck_assert_uint_eq(rows_count(process_rows(viewers[i]), "{'type':'record'}"),
                          LOAD_RECORDS_PER_ROUND * (VIEWERS[i].sees_alice + VIEWERS[i].sees_bob));
    }
}

TEST(one_users_limit_is_not_anothers)
{
    daemon_start("user_subscribers = 1");
    viewer_start(ALICE, 0);
    struct process *second = xrayctl_as(ALICE, 0, ARGS("xrayctl", "ps"));
    assert_contains(process_errors(process_expect_exit(second, 1)), "user_subscribers");
    viewer_start(BOB, 0);
}

TEST(a_producer_that_claims_another_pid_or_thread_keeps_its_own)
{
    enum { NEW_BUFFER = 0 << 1 | 1, PID = 9 << 1 | 1, CLAIMED = 1 };
    daemon_start(NULL);
    struct peer *subscriber = peer_subscribe(RECORDS);
    uint64_t records[] = {NEW_BUFFER | CLAIMED << 8, 0, PID | CLAIMED << 8, 0,
                          mock_record(1, false)};
    mock_data(mock_start("init"), 0, records, sizeof records);
    assert_row(peer_wait_frame(subscriber, "{'type':'process'}"),
               test_format("{'pid':%d,'uid':%d,'replayed':false}", getpid(), getuid()));
    assert_row(peer_wait_frame(subscriber, "{'type':'records'}"),
               test_format("{'pid':%d,'tid':%d}", getpid(), MOCK_TID));
}

TEST(a_replay_is_marked_and_belongs_to_the_user_who_sent_it)
{
    daemon_start(NULL);
    output_of("install", "-m", "644", source_path("tests/traces/fdr-plain.clang19.xray"), "t.xray");
    struct peer *root = peer_subscribe(RECORDS);
    struct process *bob = viewer_start(BOB, 0);
    const char *const *senders[] = {ARGS("xrayctl", "send", "t.xray"),
                                    ARGS("socat", "-u", "FILE:t.xray", "UNIX:ingest.sock")};
    for (size_t i = 0; i < COUNT_OF(senders); i++) {
        process_expect_exit(
            process_start((struct process_options){.argv = senders[i], .uid = ALICE}), 0);
        const char *marked = test_format("{'uid':%d,'replayed':true}", ALICE);
        assert_row(peer_wait_frame(root, "{'state':'started'}"), marked);
        assert_row(peer_wait_frame(root, "{'state':'exited'}"), marked);
    }
    ck_assert_int_eq(process_stop(bob), 0);
    ck_assert_uint_eq(json_array_size(process_rows(bob)), 1);
}

static int memory_file(off_t size, int seals)
{
    int fd = memfd_create("passed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert_int_eq(ftruncate(fd, size), 0);
    ck_assert_int_eq(fcntl(fd, F_ADD_SEALS, seals), 0);
    return fd;
}

static int fifo_with_a_silent_writer(void)
{
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    ck_assert_int_ge(open("fifo", O_RDWR | O_CLOEXEC), 0);
    return open("fifo", O_RDONLY | O_CLOEXEC);
}

static int silent_socket(void)
{
    int pair[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    return pair[0];
}

static int folder(void)
{
    return open(".", O_RDONLY | O_CLOEXEC);
}

static int endless_device(void)
{
    return open("/dev/zero", O_RDONLY | O_CLOEXEC);
}

static int huge_file(void)
{
    return memory_file((off_t)1 << 40, 0);
}

static int shrinkable_file(void)
{
    return memory_file(4096, F_SEAL_GROW);
}

static int (*const WRONG_FILES[])(void) = {
    fifo_with_a_silent_writer, silent_socket, folder, endless_device, huge_file, shrinkable_file,
};

TEST_EACH(a_wrong_descriptor_is_refused_as_rings_and_gives_no_names_as_an_object, WRONG_FILES)
{
    struct process *daemon = daemon_start(NULL);
    struct peer *subscriber = peer_subscribe(RECORDS);
    size_t descriptors = process_descriptor_count(daemon);
    int fd = WRONG_FILES[_i]();
    struct peer *rings = mock_connect("rings"), *object = mock_connect("object");
    mock_pass(rings, MOCK_RINGS, dup(fd));
    assert_contains(mock_wait_error(rings), "not a memfd that is sealed");

    mock_pass(object, MOCK_OBJECT, fd);
    mock_calls(mock_ready(object), 1, 1);
    peer_wait_frame(subscriber, "{'type':'warning','code':'symbols'}");
    peer_wait_frame(subscriber, "{'type':'names','rows':[[1,'#1',0]]}");
    mock_finish(object);
    WAIT_UNTIL(process_descriptor_count(daemon) == descriptors);
}

TEST(an_executable_that_shrinks_while_it_is_read_harms_nobody)
{
    daemon_start(NULL);
    size_t size;
    const char *bytes = file_read(program_build("load.c"), &size);
    struct random random = random_start(0);
    for (int i = 0; i < 20; i++) {
        int fd = memory_file(0, 0);
        ck_assert_int_eq(write(fd, bytes, size), size);
        struct peer *mock = mock_connect("shrinking");
        mock_pass(mock, MOCK_OBJECT, dup(fd));
        mock_ready(mock);
        for (size_t left = size; left > 0; left = random_below(&random, left)) {
            ck_assert_int_eq(ftruncate(fd, left), 0);
            daemon_counter("producers");
        }
        close(fd);
        mock_finish(mock);
    }
}

TEST(descriptors_that_no_message_claims_do_not_pile_up)
{
    struct process *daemon = daemon_start(NULL);
    size_t descriptors = process_descriptor_count(daemon);
    int fds[60];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = STDERR_FILENO;
    struct peer *mock = mock_start("generous"), *subscriber = peer_connect("subscribe.sock");
    const uint32_t unknown_message[2] = {0, 50};
    for (int i = 0; i < 2; i++)
        peer_write_fds(mock, unknown_message, sizeof unknown_message, fds, COUNT_OF(fds));
    assert_contains(mock_wait_error(mock), "descriptors that no message claims");
    peer_write_fds(subscriber, "\x81\xa2op\xa9subscribe", 14, fds, COUNT_OF(fds));
    peer_wait_frame(subscriber, "{'type':'subscribed'}");
    WAIT_UNTIL(process_descriptor_count(daemon) == descriptors + 1);
}

/* Its 256 slots claim 4 GiB of records each, in a file that is all holes. */
TEST(a_huge_and_hollow_ring_file_is_not_read_to_its_end)
{
    enum { SLOTS = 256, ENTRY_BYTES = 128, RINGS_OFFSET = 1 << 20 };
    const uint64_t ring_bytes = 0xfffffff0;
    daemon_start(NULL);
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe','view':'stats'}");
    int fd = memory_file(RINGS_OFFSET + SLOTS * ring_bytes, SEALS);
    uint64_t header[] = {SLOTS | ring_bytes << 32, RINGS_OFFSET, 1};
    ck_assert_int_gt(pwrite(fd, header, sizeof header, 0), 0);
    for (uint64_t i = 1; i <= SLOTS; i++) {
        uint64_t slot[] = {1, 0, ring_bytes, 0, 0, i};
        ck_assert_int_gt(pwrite(fd, slot, sizeof slot, i * ENTRY_BYTES), 0);
    }
    struct peer *mock = mock_connect("hollow");
    mock_pass(mock, MOCK_RINGS, fd);
    peer_close(mock_ready(mock));
    WAIT_UNTIL(json_array_size(processes_list()) == 0);
    ledger_read_ends(ledger, 1);
    ck_assert(ledger_find(ledger, getpid())->has_uncounted_gap);
}

static bool is_listed_for(uid_t uid, const struct process *program)
{
    struct process *ps = xrayctl_as(uid, 0, ARGS("xrayctl", "ps", "--format", "json"));
    return rows_about(process_rows(process_expect_exit(ps, 0)), program) > 0;
}

/* Its memory may still hold what it read as root. */
TEST(a_process_that_has_dropped_root_stays_roots_across_a_restart)
{
    test_require_root();
    struct process *daemon = daemon_start(NULL);
    struct process *program = spawn(program_build("ids.c"));
    WAIT_UNTIL(is_listed_for(0, program));
    process_write_text(program, test_format("drop %d\n", ALICE));
    struct process child = {
        .pid = (pid_t)strtol(process_wait_line(program, "child ") + strlen("child "), NULL, 10)};
    for (int restarts = 0; restarts < 2; restarts++) {
        WAIT_UNTIL(is_listed_for(0, program) && is_listed_for(0, &child));
        ck_assert(!is_listed_for(ALICE, program));
        ck_assert(!is_listed_for(ALICE, &child));
        rows_only(processes_list(), test_format("{'pid':%d,'uid':0}", program->pid));
        process_stop(daemon);
        daemon = daemon_start(NULL);
    }
}
