#include "scenario.h"

static void daemon_end(void *argument)
{
    struct process *daemon = argument;
    if (daemon->has_ended)
        return;
    kill(daemon->pid, SIGCONT);
    kill(daemon->pid, SIGTERM);
    process_expect_exit(daemon, 0);
}

struct process *daemon_start(const char *configuration)
{
    const char *path = scratch_path("xrayd.conf");
    file_write_text(path, configuration ? configuration : "");
    struct process *daemon = spawn("xrayd", "--config", path);
    process_wait_error(daemon, "listening");
    test_defer(daemon_end, daemon);
    return daemon;
}

int64_t daemon_counter(const char *name)
{
    struct peer *peer = peer_request("{'op':'status'}");
    json_t *status = peer_wait_frame(peer, "{'type':'status'}");
    peer_close(peer);
    return row_int(json_object_get(status, "counters"), name);
}
