/* `explain --store` and `history`: what is kept, through what, and how it is found again. */
#include "support/tenants.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "xrayctl/store/moment.h"
#include "xrayctl/store/store.h"

TESTS_MOSTLY_WAIT;

#define JSON "--format", "json"
#define history(...)                                                                               \
    process_rows(process_expect_exit(spawn("xrayctl", "history", JSON, __VA_ARGS__), 0))
#define stored(...) rows_matching(history(__VA_ARGS__), "{'type':'call'}")
#define summary(...) rows_only(history(__VA_ARGS__), "{'type':'history'}")

static const char *sql(const char *statement)
{
    return output_of("sqlite3", "-cmd", ".timeout 60000", "slow.db", statement);
}

static struct process *watch_start(const char *path)
{
    struct process *watch = spawn("xrayctl", "explain", "handle", "--over", "20ms", JSON, "--store",
                                  path, "--filter", "data != \"\"");
    process_wait_row(watch, "{'type':'subscribed'}");
    return watch;
}

/* The server is connected and patched once this returns. */
static struct process *server_start(void)
{
    daemon_start(NULL);
    struct process *server = spawn(TENANTS);
    job_do(server, "wake");
    return server;
}

TEST(a_stored_call_is_printed_as_it_was_live)
{
    json_t *live = calls_of(explain_jobs("serve 300\n", "--over", "20ms", JSON, "--store",
                                         "slow.db", "--capture", "handle(tenant)"));
    json_t *kept = stored("slow.db");
    ck_assert_uint_ge(json_array_size(live), 3);
    ck_assert_uint_eq(json_array_size(kept), json_array_size(live));
    for (size_t i = 0; i < json_array_size(live); i++)
        ck_assert(row_matches_value(json_array_get(kept, i), json_array_get(live, i)));
    ck_assert_uint_eq(rows_count(kept, "{'captured':{'tenant':777}}"), 3);
    assert_contains(output_of("xrayctl", "history", "slow.db"), "  wait_for_lock  ");

    struct stat file;
    ck_assert_int_eq(stat("slow.db", &file), 0);
    ck_assert_uint_eq(file.st_mode & 0777, 0600);
    ck_assert_str_eq(sql("SELECT DISTINCT function, process, events ->> '$[0].data' ->> 'plan',"
                         " date > '2020', length(build) > 0, self_times -> 'wait_for_lock' IS NULL"
                         " FROM calls JOIN details USING (id) WHERE captured ->> 'tenant' = 777"),
                     "handle|tenants|trial|1|1|0\n");
}

static const char *const FILTERS[] = {
    "captured.tenant == 777",
    "captured.tenant != 3 && data.region == \"west\"",
    "!(data.plan == \"paid\") || data ~ \"*:17,*\"",
    "stack == \"main\" && depth == 1 && captured.tenant < 2",
    "process == \"tenants\" && function ~ \"hand*\" && data.id > 150",
    "end == \"return\" && cpu >= 0 && data.id <= 20",
    "uid >= 0 && duration > 0ns && self > 0ns && data.id == 5",
};

TEST_EACH(a_filter_finds_what_it_would_have_live, FILTERS)
{
    explain_jobs("serve 200\n", "--over", "0", "--store", "slow.db", "--capture", "handle(tenant)");
    json_t *live = calls_of(explain_jobs("serve 200\n", "--over", "0", JSON, "--capture",
                                         "handle(tenant)", "--filter", FILTERS[_i]));
    ck_assert(json_array_size(live) > 0 && json_array_size(live) < 200);
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--filter", FILTERS[_i])),
                      json_array_size(live));
}

TEST(calls_are_found_by_their_waits)
{
    explain_jobs("nap 300\nserve 3\n", "--over", "0", "--store", "slow.db");
    json_t *found = history("slow.db", "--filter", "syscall ~ \"*sleep\" && on == \"a timer\"");
    assert_contains(row_dump(rows_only(found, "{'type':'call'}")), "napping");
    assert_row(rows_only(found, "{'type':'history'}"),
               "{'causes':[{'function':'wait_for_lock','count':1}]}");
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--filter", "syscall == \"fsync\"")), 0);
    ck_assert_str_eq(sql("SELECT waits ->> '$[0].function' FROM calls WHERE id = 1"),
                     "wait_for_lock\n");
}

TEST(calls_are_found_by_their_time)
{
    explain_jobs("nap 30\nnap 30\nnap 30\n", "--over", "20ms", "--store", "slow.db");
    int64_t second_ns = row_int(json_array_get(stored("slow.db"), 1), "start_ns");
    const char *second = test_format("@%jdns", (intmax_t)second_ns);
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--since", second)), 2);
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--until", second)), 1);
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--since", "3h")), 3);
    const char *inside[] = {test_format("@%jdns", (intmax_t)second_ns + 1000),
                            test_format("@%jdns", (intmax_t)second_ns + 2000)};
    assert_row(rows_only(stored("slow.db", "--since", inside[0], "--until", inside[1]), "{}"),
               test_format("{'start_ns':%jd}", (intmax_t)second_ns));
    assert_contains(output_of("xrayctl", "history", "slow.db", "--until", "1d"),
                    "No stored call matches.\nNobody was watching before ");
    assert_contains(output_of("xrayctl", "history", "slow.db", "--until", "2020-01-01"),
                    "No stored call matches.\nThe store keeps nothing from before ");
    assert_contains(process_errors(run("xrayctl", "history", "slow.db", "--since", "teatime")),
                    "an age such as 3h");
}

static const struct {
    const char *text;
    int64_t seconds; /* Or -1. */
} MOMENTS[] = {
    /* It is 2026-03-01 12:00 UTC, which is 14:00 here. */
    {"3h", 1772355600},
    {"2 days ago", 1772193600},
    {"2026-03-01", 1772316000},
    {"2026-03-01 03:15", 1772327700},
    {"2026-03-01T03:15:00Z", 1772334900},
    {"2026/03/01 03:15:00.000 UTC", 1772334900},
    {"2026-03-01T03:15:00-05:00", 1772352900},
    {"13:59", 1772366340},
    {"14:01", 1772280060},
    {"01:59 +1400", 1772366340},
    {"23:59 -1200", 1772366340},
    {"now", 1772366400},
    {"today", 1772316000},
    {"yesterday 23:00", 1772312400},
    {"@1772366400", 1772366400},
    {"1M", -1},
    {"2026-02-30", -1},
    {"01/02/2026", -1},
    {"15", -1},
    {"", -1},
};

TEST_EACH(a_moment_is_read_as_people_type_it, MOMENTS)
{
    setenv("TZ", "EET-2", 1);
    tzset();
    uint64_t time_ns;
    bool is_read = moment_parse(MOMENTS[_i].text, 1772366400 * NS_PER_SECOND, 0, &time_ns);
    ck_assert_int_eq(is_read ? (int64_t)(time_ns / NS_PER_SECOND) : -1, MOMENTS[_i].seconds);
}

TEST(a_range_may_end_at_a_time_of_day_that_is_yet_to_come)
{
    setenv("TZ", "UTC", 1);
    tzset();
    uint64_t noon_ns = 1772366400 * NS_PER_SECOND, until_ns;
    ck_assert(moment_parse("12:10", noon_ns, noon_ns - NS_PER_MINUTE, &until_ns));
    ck_assert_uint_eq(until_ns, noon_ns + 10 * NS_PER_MINUTE);
    ck_assert(moment_parse("03:20", noon_ns, noon_ns - 10 * NS_PER_HOUR, &until_ns));
    ck_assert_uint_eq(until_ns, noon_ns - 520 * NS_PER_MINUTE);
}

TEST(many_calls_are_summed_up_first)
{
    explain_jobs("serve 1200\n", "--over", "20ms", "--store", "slow.db", "--filter",
                 "data.plan == \"trial\"");
    const char *text = output_of("xrayctl", "history", "slow.db");
    ck_assert_ptr_eq(strstr(text, "12 calls from "), text);
    assert_contains(text, "  wait_for_lock, ");
    assert_contains(text, "Below: the slowest 10.");
    json_t *causes = json_object_get(summary("slow.db"), "causes");
    assert_row(json_array_get(causes, 0), "{'function':'wait_for_lock'}");

    json_t *all = stored("slow.db"), *slowest = stored("slow.db", "--count", "1");
    for (size_t i = 0; i < json_array_size(all); i++)
        ck_assert_int_le(row_int(json_array_get(all, i), "duration_ns"),
                         row_int(rows_only(slowest, "{}"), "duration_ns"));
    rows_only(process_rows(run("xrayctl", "account", JSON, "--file", "slow.db")),
              "{'function':'handle','count':12}");
}

TEST(a_killed_watch_has_lost_nothing_and_the_time_without_it_is_known)
{
    struct process *server = server_start(), *watch = watch_start("slow.db");
    job_do(server, "nap 30");
    process_wait_row(watch, "{'type':'call','end':'return'}");
    ck_assert_uint_eq(json_array_size(stored("slow.db")), 1);
    process_signal(watch, SIGKILL);
    process_wait(watch);
    WAIT_UNTIL(json_array_size(json_object_get(summary("slow.db"), "unwatched")) == 1);

    job_do(server, "nap 30");
    watch = watch_start("slow.db");
    job_do(server, "nap 30");
    process_wait_row(watch, "{'type':'call','end':'return'}");
    json_t *calls = stored("slow.db");
    json_t *hole = json_array_get(json_object_get(summary("slow.db"), "unwatched"), 0);
    ck_assert_uint_eq(json_array_size(calls), 2);
    ck_assert_int_gt(row_int(hole, "start_ns"), row_int(json_array_get(calls, 0), "start_ns"));
    ck_assert_int_ge(row_int(hole, "end_ns") - row_int(hole, "start_ns"), 30 * NS_PER_MS);
    assert_contains(output_of("xrayctl", "history", "slow.db"), "Nobody was watching for ");
    ck_assert_str_eq(sql("PRAGMA integrity_check"), "ok\n");
}

TEST(a_hang_is_kept_while_it_lasts_and_once_when_it_ends)
{
    struct process *server = server_start(), *watch = watch_start("slow.db");
    process_write_text(server, "hang\n");
    process_wait_row(watch, "{'type':'call','end':'running'}");
    json_t *first = rows_only(stored("slow.db"), "{'end':'running'}");
    const char *longer = test_format("duration > %jdns", (intmax_t)row_int(first, "duration_ns"));
    WAIT_UNTIL(json_array_size(stored("slow.db", "--filter", longer)) == 1);
    job_do(server, "go on");
    process_wait_row(watch, "{'type':'call','end':'return'}");
    assert_row(rows_only(stored("slow.db"), "{}"), "{'end':'return'}");
    process_stop(watch);
    ck_assert_uint_eq(rows_count(process_rows(watch), "{'end':'running'}"), 1);
}

TEST(a_store_takes_one_watch_at_a_time)
{
    server_start();
    watch_start("slow.db");
    struct process *second =
        spawn("xrayctl", "explain", "handle", "--over", "1s", "--store", "slow.db");
    assert_contains(process_errors(process_expect_exit(second, 1)), "another watch is writing");
}

TEST(a_watch_of_one_function_hides_no_absence_of_another)
{
    explain_jobs("nap 30\n", "--over", "20ms", "--store", "slow.db");
    sql("UPDATE watches SET start_ns = start_ns - 7200000000000;"
        "INSERT INTO watches SELECT NULL, start_ns, end_ns - 3600000000000, host, 'parse', over_ns,"
        " filter, size_bytes, age_ns, NULL FROM watches");
    ck_assert_uint_eq(
        rows_count(json_object_get(summary("slow.db"), "unwatched"), "{'function':'parse'}"), 1);
    assert_contains(output_of("xrayctl", "history", "slow.db"), "Nobody was watching parse for ");
}

TEST(a_warning_that_slow_calls_may_be_missing_is_kept)
{
    output_of("xrayctl", "explain", "hanlde*", "--over", "1s", "--store", "slow.db", "--",
              program_build("hello.c"));
    assert_contains(output_of("xrayctl", "history", "slow.db"), "The watch warned: ");
    assert_contains(row_text(summary("slow.db"), "warnings"), "hanlde");
}

TEST(one_odd_call_does_not_hide_what_the_others_waited_on)
{
    explain_jobs("serve 12\n", "--over", "0", "--store", "slow.db");
    sql("UPDATE calls SET cause_function = 'take', cause = 'blocked in flock',"
        " cause_on = iif(id = 1, 'other.lock', 'hot.lock')");
    assert_contains(output_of("xrayctl", "history", "slow.db"),
                    "take, blocked in flock, 11 of them on hot.lock\n");
}

TEST(a_storm_keeps_its_slowest_counts_the_rest_and_spares_a_quiet_hour)
{
    explain_jobs("serve 5\n", "--over", "0", "--store", "slow.db");
    sql("UPDATE calls SET start_ns = start_ns - 7200000000000");
    setenv("NO_WAITS", "1", 1);
    json_t *live = calls_of(explain_jobs("nap 30\nserve 5000\n", "--over", "0", JSON, "--store",
                                         "slow.db", "--store-size", "256K"));
    struct stat file;
    ck_assert(stat("slow.db", &file) == 0 && file.st_size <= 256 << 10);
    json_t *storm = summary("slow.db", "--since", "1h");
    ck_assert_int_gt(row_int(storm, "count"), 50);
    ck_assert_int_eq(row_int(storm, "count") + row_int(storm, "left_out"), 5001);
    ck_assert_uint_eq(json_array_size(live), 5001);
    ck_assert_uint_eq(json_array_size(stored("slow.db", "--filter", "data == \"napping\"")), 1);
    assert_row(summary("slow.db", "--until", "1h"), "{'count':5,'left_out':0}");
    assert_contains(output_of("xrayctl", "history", "slow.db"), "The store was full");
}

TEST(old_calls_go)
{
    explain_jobs("nap 30\nnap 30\n", "--over", "20ms", "--store", "slow.db");
    sql("UPDATE calls SET start_ns = start_ns - (27 + 2 * id) * 86400000000000");
    explain_jobs("", "--over", "20ms", "--store", "slow.db");
    ck_assert_str_eq(sql("SELECT id FROM calls ORDER BY id; SELECT id FROM details"), "1\n1\n");
    explain_jobs("", "--over", "20ms", "--store", "slow.db", "--store-age", "7d");
    ck_assert_str_eq(sql("SELECT count(*) FROM calls"), "0\n");
}

TEST(a_store_keeps_the_bounds_that_it_was_given)
{
    explain_jobs("nap 30\n", "--over", "20ms", "--store", "slow.db", "--store-age", "365d");
    sql("UPDATE calls SET start_ns = start_ns - 40 * 86400000000000");
    explain_jobs("", "--over", "20ms", "--store", "slow.db");
    process_expect_exit(spawn("xrayctl", "explain", "handle", "--over", "20ms", "--store",
                              "slow.db", "--store-age", "1M", "--", TENANTS),
                        2);
    ck_assert_str_eq(sql("SELECT count(*) FROM calls"), "1\n");
}

static void disk_fill(void)
{
    int fd = open("disk/filler", O_WRONLY | O_CREAT | O_APPEND, 0600);
    while (write(fd, (char[4096]){0}, 4096) > 0)
        continue;
    close(fd);
}

TEST(a_full_disk_costs_no_earlier_call_and_the_watch_goes_on)
{
    test_require_root();
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mkdir("disk", 0700) != 0 || mount("tmpfs", "disk", "tmpfs", 0, "size=2m") != 0)
        test_skip("this machine lets us mount no file system");
    struct process *server = server_start(), *watch = watch_start("disk/slow.db");
    job_do(server, "log before");
    process_wait_row(watch, "{'type':'call','end':'return'}");

    disk_fill();
    WAIT_UNTIL((job_do(server, "log during"), strstr(process_errors(watch), "not being kept")));
    assert_contains(process_errors(watch), "disk is full");
    ck_assert_uint_eq(json_array_size(stored("disk/slow.db", "--filter", "data == \"before\"")), 1);

    ck_assert_int_eq(unlink("disk/filler"), 0);
    job_do(server, "log after");
    process_wait_error(watch, "being kept again");
    ck_assert_int_eq(process_stop(watch), 1);
    disk_fill();
    json_t *rows = history("disk/slow.db", "--filter", "data != \"during\"");
    ck_assert_uint_eq(rows_count(rows, "{'type':'call'}"), 2);
    ck_assert_uint_ge(json_array_size(json_object_get(json_array_get(rows, 0), "unwatched")), 1);
}

TEST(another_file_is_refused_and_left_alone)
{
    file_write_text("notes.txt", "These are somebody's notes, and they are no database.\n");
    output_of("sqlite3", "other.db", "CREATE TABLE calls (id)");
    explain_jobs("", "--over", "1s", "--store", "slow.db");
    sql("PRAGMA user_version = 2");
    const char *const faults[][2] = {{"notes.txt", "not a store"},
                                     {"other.db", "not a store"},
                                     {"slow.db", "a newer xrayctl"},
                                     {"none/slow.db", "No such file"}};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct process *reader = spawn("xrayctl", "history", faults[i][0]);
        struct process *writer = spawn("xrayctl", "explain", "handle", "--over", "1s", "--store",
                                       faults[i][0], "--", TENANTS);
        assert_contains(process_errors(process_expect_exit(reader, 1)), faults[i][1]);
        assert_contains(process_errors(process_expect_exit(writer, 1)), faults[i][1]);
    }
    assert_contains(file_read("notes.txt", NULL), "somebody's notes");
    ck_assert_str_eq(output_of("sqlite3", "other.db", ".tables"), "calls\n");
}
