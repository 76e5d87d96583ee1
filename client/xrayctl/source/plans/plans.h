/*
 * Makes the plans that a view needs in one process: see proto/ingest/plan.h. They cover its
 * executable if nothing in it has sleds, and whichever binary without sleds has a function that the
 * view names, or that an explained function ends in.
 */
#pragma once

#include "xrayctl/source/common/driver.h"
#include "xrayctl/source/plans/wishes.h"
#include "xrayctl/source/process/target.h"

/* Whether a process's executable is planned even if the view names none of its functions. */
enum plan_role {
    ROLE_NAMED,     /* Yes: the user has given its pid. */
    ROLE_MEMBER,    /* Yes, unless it only starts others, as a shell or env does. */
    ROLE_BYSTANDER, /* No. */
};

struct plan_order {
    const struct wishes *wishes;
    enum plan_role role;
    bool is_starting;     /* It has yet to load some of its libraries, perhaps. */
    struct buffer biases; /* A uint64_t for each object to plan. None stands for all. */
};

struct plan_outcome {
    bool has_sleds;      /* Some binary in the process needs no plan. */
    bool has_executable; /* There is a plan for the whole of it. */
    bool has_choices;    /* Some plan is there only because of this view's wishes. */
    bool has_named;      /* The user has named such a binary, or one of its functions. */
    bool is_hopeless;    /* The view would show nothing. The notes say why. */
};

struct plans {
    int fd; /* A sealed memfd, or -1 if there are none. */
    struct plan_outcome outcome;
    struct buffer notes; /* What to tell the user: terminated strings, end to end. */
};

/* Returns target_fail() if the work could not be done. Release `plans` either way. */
bool plans_make(struct plans *plans, struct target *target, const struct plan_order *order);
void plans_release(struct plans *plans);

/* Says each note that is not in `said` yet, and adds it there. Many processes give the same. */
void plans_say(const struct plans *plans, struct source *source, struct buffer *said);
