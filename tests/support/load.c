#include "load.h"

#include <stdarg.h>
#include <stdio.h>

#include "scenario.h"

struct process *load_start(uid_t uid)
{
    struct process *load =
        process_start((struct process_options){.argv = ARGS(program_build("load.c")), .uid = uid});
    process_wait_line(load, "ready");
    return load;
}

struct process *load_start_traced(uid_t uid)
{
    struct process *load = load_start(uid);
    WAIT_UNTIL(patched_count(load->pid) > 0);
    return load;
}

void load_run(struct process *load, const char *format, ...)
{
    char command[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    process_write_text(load, test_format("%s\n", command));
    process_wait_line(load, "done");
}

json_t *processes_list(void)
{
    struct peer *peer = peer_request("{'op':'ps'}");
    json_t *processes = rows_matching(peer_frames(peer), "{'type':'process'}");
    peer_close(peer);
    return processes;
}

int64_t patched_count(pid_t pid)
{
    json_t *found = rows_matching(processes_list(), test_format("{'pid':%d}", pid));
    return json_array_size(found) > 0 ? row_int(json_array_get(found, 0), "patched") : -1;
}
