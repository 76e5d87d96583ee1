/* What each sleeping thread waits for, in the form that an explained call has it. */
#pragma once

#include "proto/frames/frame_reader.h"
#include "xrayctl/source/process/stacks.h"

/* One for each stack. `syscall` is NULL for a thread that runs, or has run since it was read. */
struct wait_row *sleeps_read(struct stack_reader *reader, const struct thread_stack *stacks,
                             size_t count);
