#include "errands.h"

#include "program.h"
#include "test.h"

struct process *errands_start(const char *dir)
{
    const char *program = program_build("errands.c");
    const char *const *env = ARGS(test_format("XRAYD_DIR=%s", dir), "XRAYD_WAIT=1");
    struct process *errands =
        process_start((struct process_options){.argv = ARGS(program), .env = env});
    errands_do(errands, "work 0");
    return errands;
}

void errands_do(struct process *errands, const char *line)
{
    process_write_text(errands, test_format("%s\n", line));
    process_wait_line(errands, "done");
}
