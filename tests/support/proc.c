#include "proc.h"

#include <stdio.h>
#include <string.h>

#include "test.h"

static const char *line_starting(const char *path, const char *start)
{
    FILE *file = fopen(path, "re");
    char line[256];
    const char *rest = NULL;
    while (file && !rest && fgets(line, sizeof line, file))
        if (strncmp(line, start, strlen(start)) == 0)
            rest = test_format("%.*s", (int)(strcspn(line, "\n") - strlen(start)),
                               line + strlen(start));
    if (file)
        fclose(file);
    return rest;
}

const char *thread_status(pid_t tid, const char *field)
{
    const char *rest =
        line_starting(test_format("/proc/%d/status", tid), test_format("%s:\t", field));
    return rest ? rest : "";
}

void process_wait_call(const struct process *process, long number)
{
    const char *path = test_format("/proc/%d/syscall", process->pid);
    WAIT_UNTIL(line_starting(path, test_format("%ld ", number)));
}
