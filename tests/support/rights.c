#include "rights.h"

#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "refusal.h"
#include "rows.h"
#include "test.h"

enum { NOBODY = 65534 };

const enum rights BEST_AND_LEAST_RIGHTS[2] = {AS_ROOT, AS_USER_WITHOUT_PERF};

/* As Debian's kernel does by default. */
static void perf_refuse(void)
{
    refuse_system_call(SYS_perf_event_open, 0, 0, EACCES);
}

struct process *process_start_as(enum rights rights, struct process_options options)
{
    if (rights == AS_ROOT)
        test_require_root();
    else if (geteuid() == 0)
        options.uid = NOBODY;
    /* Another user runs a copy of xrayctl in the scratch folder, and that looks beside itself. */
    if (options.uid && access("lib", F_OK) != 0)
        output_of("install", "-D", "-t", "lib/xrayd", build_path("lib/xrayd/libxrayd-preload.so"));
    if (rights == AS_USER_WITHOUT_PERF)
        options.before_exec = perf_refuse;
    ck_assert_int_eq(chmod(scratch_path(""), 01777), 0);
    return process_start(options);
}

void test_require_tracepoints(void)
{
    test_require_root();
    char namespace[32] = "";
    if (readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1) < 0 ||
        strcmp(namespace, "pid:[4026531836]") != 0)
        test_skip("tracepoints give the tids of the host");
    int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0)
        test_skip("the kernel's tracepoints are out of reach");
    close(context);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the row is. */
json_t *row_find_part(json_t *value, const char *pattern)
{
    if (json_is_object(value) && row_matches(value, pattern))
        return value;
    json_t *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = row_find_part(json_array_get(value, i), pattern);
    for (void *at = json_object_iter(value); !found && at; at = json_object_iter_next(value, at))
        found = row_find_part(json_object_iter_value(at), pattern);
    return found;
}

json_t *process_wait_part(struct process *viewer, const char *pattern, json_t **row)
{
    uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS;
    while (now_ms() < deadline_ms && (*row = process_next_row(viewer))) {
        json_t *found = row_find_part(*row, pattern);
        if (found)
            return found;
    }
    test_fail("no row of %s has %s", viewer->name, pattern);
}
