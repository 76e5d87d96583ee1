/* Names from debug files that are elsewhere: in a container, in .dwo files, or on a debuginfod. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/ingest/ingest.h"
#include "support/proc.h"
#include "support/scenario.h"

static const char *pid_of(const struct process *process)
{
    return test_format("%d", process->pid);
}

static const char *build_id(const char *path)
{
    return output_of("sh", "-c",
                     test_format("readelf -n %s | awk '/Build ID/ { printf $3 }'", path));
}

/* Makes ./app, and its debug file in ./served. Returns the build id. */
static const char *strip_build(void)
{
    const char *built = program_build("attach/counted.c", .gcc = true, .without_producer = true);
    output_of("mkdir", "served");
    output_of("objcopy", "--only-keep-debug", built, "served/app.debug");
    output_of("objcopy", "--strip-all", built, "app");
    return build_id("app");
}

static struct process *app_start(void)
{
    struct process *app = spawn("./app");
    process_wait_line(app, "ready");
    process_wait_call(app, SYS_read);
    return app;
}

#define SERVER_URL "http://127.0.0.1:8002"

static void await_served(const char *id)
{
    const char *url = test_format(SERVER_URL "/buildid/%s/debuginfo", id);
    WAIT_UNTIL(run("curl", "--noproxy", "*", "-fso", "/dev/null", url)->status == 0);
}

/* debuginfod listens on every address, so it gets a network of its own, with only loopback. */
static void debuginfod_start(const char *id)
{
    test_require_root();
    if (unshare(CLONE_NEWNET) != 0)
        test_skip("a network namespace is not possible here");
    output_of("ip", "link", "set", "lo", "up");
    spawn("debuginfod", "-d", ":memory:", "-c", "1", "-C2", "-p", "8002", "-F", "served");
    await_served(id);
    setenv("DEBUGINFOD_URLS", SERVER_URL, 1);
    setenv("no_proxy", "*", 1);
}

TEST(stacks_says_how_to_get_missing_names_and_then_downloads_them)
{
    const char *id = strip_build();
    struct process *app = app_start();
    struct process *look = run("xrayctl", "stacks", "-p", pid_of(app));
    assert_lacks(process_output(look), " main ");
    assert_contains(process_errors(look), "app is stripped, so addresses stand in for 2 frames");
    assert_contains(process_errors(look), "DEBUGINFOD_URLS=");
    assert_contains(process_errors(look), id + 2);
    const char *main_start =
        output_of("sh", "-c", "nm served/app.debug | sed -n 's/^0*\\(.*\\) T main$/@(\\1)/p'");
    assert_contains(process_output(look),
                    test_format("%.*s", (int)strlen(main_start) - 1, main_start));

    debuginfod_start(id);
    look = run("xrayctl", "stacks", "-p", pid_of(app));
    assert_contains(process_output(look), "counted.c:");
    assert_lacks(process_errors(look), "app is stripped");
    unsetenv("DEBUGINFOD_URLS");
    assert_contains(output_of("xrayctl", "stacks", "-p", pid_of(app)), "counted.c:");
}

TEST(a_launched_command_gets_its_names_from_debuginfod)
{
    const char *id = strip_build();
    struct process *view = run("xrayctl", "functions", "--", "./app");
    assert_contains(process_errors(view),
                    "stand in for 2 of 2 names. To get them, run `DEBUGINFOD_URLS=");
    debuginfod_start(id);
    view = run("xrayctl", "functions", "--format=json", "--", "./app");
    assert_contains(process_output(view), "\"work\"");
    assert_lacks(process_errors(view), "stripped");
}

/* The daemon's own search does not include the cache, as the system's cannot. */
TEST(a_process_that_is_connected_without_names_gets_them_when_the_advice_is_followed)
{
    const char *id = strip_build();
    daemon_start(NULL);
    struct process *app = app_start();
    struct process *view = run("xrayctl", "functions", "-p", pid_of(app));
    assert_contains(process_errors(view), "stand in for 2 of 2 names");

    debuginfod_start(id);
    view = spawn("xrayctl", "subscribe", "-p", pid_of(app), "--view=calls", "--format=json",
                 "--capture=work(amount)");
    process_wait_row(view, "{'type':'subscribed'}");
    process_write_text(app, "42\n");
    process_wait_row(view, "{'function':'work','captured':{'amount':42}}");
    assert_lacks(process_errors(view), "stripped");
}

/* Offers ./app's debug file as that user, with no more rights than to connect. */
static struct peer *offer_as(uid_t uid, const struct process *app, size_t fd_count)
{
    int fds[] = {open("app", O_RDONLY), open("served/app.debug", O_RDONLY)};
    ck_assert_int_eq(seteuid(uid), 0);
    struct peer *peer = peer_connect("ingest.sock");
    ck_assert_int_eq(seteuid(0), 0);
    uint32_t message[] = {sizeof(struct ingest_debug_files),
                          INGEST_DEBUG_FILES | (uint32_t)fd_count << 16, (uint32_t)app->pid, 0};
    peer_write(peer, INGEST_MAGIC, INGEST_MAGIC_BYTES);
    peer_write_fds(peer, message, sizeof message, fds, fd_count);
    return peer;
}

TEST(only_root_and_its_own_user_can_name_the_functions_of_a_process)
{
    test_require_root();
    strip_build();
    daemon_start(NULL);
    struct process *app = app_start();
    assert_contains(peer_read_all(offer_as(0, app, 1), NULL) + sizeof(struct ingest_header),
                    "needs the descriptors");
    offer_as(65534, app, 2);
    assert_lacks(output_of("xrayctl", "functions", "-p", pid_of(app)), "work");
    offer_as(0, app, 2);
    WAIT_UNTIL(strstr(process_output(run("xrayctl", "functions", "-p", pid_of(app))), "work"));
}

TEST(what_dwz_moved_is_downloaded_too)
{
    const char *built = program_build("attach/counted.c", .gcc = true, .without_producer = true);
    output_of("sh", "-c",
              test_format("mkdir served && cp %s app && cp app twin && "
                          "dwz -m served/common.debug -M /nowhere/.dwz/common.debug app twin && "
                          "objcopy --only-keep-debug app served/app.debug && strip app",
                          built));
    debuginfod_start(build_id("app"));
    await_served(build_id("served/common.debug"));
    daemon_start(NULL);
    struct process *app = app_start();
    struct process *view = spawn("xrayctl", "subscribe", "-p", pid_of(app), "--view=calls",
                                 "--format=json", "--capture=work(amount)");
    process_wait_row(view, "{'type':'subscribed'}");
    process_write_text(app, "42\n");
    process_wait_row(view, "{'function':'work','captured':{'amount':42}}");
}

TEST(a_server_that_cannot_be_reached_is_named_as_the_cause)
{
    debuginfod_start(strip_build());
    setenv("DEBUGINFOD_URLS", "http://127.0.0.1:8003", 1);
    struct process *look =
        process_expect_exit(spawn("xrayctl", "stacks", "-p", pid_of(app_start())), 0);
    assert_contains(process_errors(look),
                    "debug file of app from DEBUGINFOD_URLS: Connection refused");
}

TEST(a_process_frame_has_the_build_id)
{
    const char *id = strip_build();
    daemon_start(NULL);
    output_of("xrayctl", "functions", "-p", pid_of(app_start()));
    peer_wait_frame(peer_request("{'op':'ps'}"),
                    test_format("{'type':'process','build':'%s'}", id));
}

TEST(a_container_has_its_own_debug_files)
{
    test_require_root();
    const char *id = strip_build();
    /* The link is absolute, and so means nothing outside. */
    const char *script = test_format(
        "mount -t tmpfs none /usr/lib/debug && cp served/app.debug /usr/lib/debug && "
        "mkdir -p /usr/lib/debug/.build-id/%.2s && "
        "ln -s /usr/lib/debug/app.debug /usr/lib/debug/.build-id/%.2s/%s.debug && exec ./app",
        id, id, id + 2);
    struct process *app = spawn("unshare", "--mount", "sh", "-c", script);
    process_wait_line(app, "ready");
    assert_contains(output_of("xrayctl", "stacks", "-p", pid_of(app)), "counted.c:");
    assert_contains(output_of("xrayctl", "functions", "-p", pid_of(app)), "counted.c:");
}

static const char *const SPLIT_BUILDS[] = {"gcc -gdwarf-5", "gcc -gdwarf-4", "clang-19 -g"};

TEST_EACH(inlined_calls_come_from_dwo_files_or_are_said_to_be_missing, SPLIT_BUILDS)
{
    output_of("sh", "-c",
              test_format("%s -O2 -gsplit-dwarf -c %s && gcc waiting.o -o app", SPLIT_BUILDS[_i],
                          source_path("tests/programs/attach/waiting.c")));
    struct process *app = spawn("./app", "read");
    process_wait_call(app, SYS_read);
    const char *text = output_of("xrayctl", "stacks", "-p", pid_of(app));
    assert_contains(text, "call_kernel");
    assert_contains(strstr(text, "wait_once"), "waiting.c:68\n");
    unlink("waiting.dwo");
    assert_contains(process_errors(run("xrayctl", "stacks", "-p", pid_of(app))), "its .dwo files");
}
