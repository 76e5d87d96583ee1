#include "activity.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "test.h"

enum { SLEEPS_IN_A_ROW = 10 };

uint64_t process_wakeup_count(const struct process *process)
{
    static const char key[] = "\nvoluntary_ctxt_switches:";
    glob_t threads = {0};
    ck_assert_int_eq(glob(test_format("/proc/%d/task/*/status", process->pid), 0, NULL, &threads),
                     0);
    uint64_t count = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++)
        count += strtoull(strstr(file_read(threads.gl_pathv[i], NULL), key) + sizeof key, NULL, 10);
    globfree(&threads);
    return count;
}

void process_wait_asleep(const struct process *process)
{
    const char *path = test_format("/proc/%d/status", process->pid);
    int sleeps = 0;
    WAIT_UNTIL((sleeps = strstr(file_read(path, NULL), "\nState:\tS") ? sleeps + 1 : 0) ==
               SLEEPS_IN_A_ROW);
}
