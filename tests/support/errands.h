/* Drives tests/programs/errands.c, which makes as many calls as it is told to. */
#pragma once

#include "process.h"

/* `dir` is its daemon's. Returns once it runs; it is patched by then if someone subscribes. */
struct process *errands_start(const char *dir);
/* Gives it one line, such as "work 100", and waits until that is done. */
void errands_do(struct process *errands, const char *line);
