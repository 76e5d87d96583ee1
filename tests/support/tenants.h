/* Gives jobs to tests/programs/tenants.c, whose function `handle` is slow for one tenant. */
#pragma once

#include "scenario.h"

#define TENANTS program_build("tenants.c")

/* Runs `xrayctl explain handle OPTIONS -- tenants` on these lines of input. It must succeed. */
#define explain_jobs(jobs, ...) explain_jobs_with(jobs, ARGS(__VA_ARGS__))
struct process *explain_jobs_with(const char *jobs, const char *const *options);
/* Its `call` rows, without those of calls that were still running. */
json_t *calls_of(const struct process *viewer);
/* Returns once a server that the test has started has done the job. */
void job_do(struct process *server, const char *job);
