/* Adds their causes to the slow calls in a source's frames, before any view sees them. */
#pragma once

#include "xrayctl/base/options.h"
#include "xrayctl/source/witness/stored_testimony.h"
#include "xrayctl/source/witness/witness.h"

/* A zeroed struct adds none. */
struct causes {
    struct witness *witness; /* Or NULL. */
    struct stored_testimony stored;
    struct recall_address recall;
    bool recalls_values;
    bool is_rationed;            /* It leaves calls without causes rather than fall behind. */
    uint64_t rested_until_ms;    /* When it will have made up for the time spent asking. */
    struct frame_reader *reader; /* Of the last frame that it has changed. */
    bool has_failed, has_told_problem, has_told_of_wakers, has_told_of_crowd;
    struct buffer advice; /* For the user. The caller says it, and clears it. */
};

/* From the files of --file, or else from a witness. */
void causes_open(struct causes *causes, const struct options *options,
                 const struct request *request);
/* For each subscription, once the daemon in `dir` has taken it. */
void causes_follow(struct causes *causes, const struct request *request, const char *dir);
void causes_close(struct causes *causes);

/* Takes each frame that is about a process. Returns it, or a fuller one that lasts until the next.
 */
const struct frame *causes_add(struct causes *causes, struct process *process,
                               const struct frame *frame);
void causes_forget(struct causes *causes, const struct process *process);
