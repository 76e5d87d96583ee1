/* Finds out, without touching a process, whether and how the producer library can run in it. */
#pragma once

#include "proto/ingest/invitation.h"
#include "xrayctl/source/launch/launch.h"
#include "xrayctl/source/process/objects.h"

struct survey {
    uint64_t entry; /* The function that takes invitations, or 0 if the library is not there. */
    uint64_t libc;  /* An address in the C library, which there is if `entry` is 0. */
    struct invitation invitation; /* But for its sockets and directory. */
    bool is_passing;              /* After a failure: what stands in the way may soon be gone. */
};

/* Returns target_fail() if it cannot. */
bool survey_take(struct survey *survey, struct target *target, Dwfl *objects, bool has_plans);

/* The function that takes invitations, in that object. Or 0. */
uint64_t survey_find_entry(const struct target *target, const struct object_cursor *object);
