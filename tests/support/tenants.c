#include "tenants.h"

struct process *explain_jobs_with(const char *jobs, const char *const *options)
{
    const char *argv[32] = {"xrayctl", "explain", "handle"};
    size_t count = 3;
    while (*options)
        argv[count++] = *options++;
    argv[count++] = "--";
    argv[count++] = TENANTS;
    struct process *viewer = process_start((struct process_options){.argv = argv});
    process_write_text(viewer, jobs);
    return process_expect_exit(viewer, 0);
}

json_t *calls_of(const struct process *viewer)
{
    return rows_matching(process_rows(viewer), "{'type':'call','end':'return'}");
}

void job_do(struct process *server, const char *job)
{
    process_write_text(server, test_format("%s\n", job));
    process_wait_line(server, "done");
}
