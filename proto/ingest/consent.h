/*
 * How one view gets consent to read the memory of a process that was attached to.
 *
 * Whoever may ptrace a process can read all of it anyway, and the kernel lets only such a user
 * write to its memory. So the producer library maps a page of *grants*, and xrayctl writes one into
 * it through /proc/PID/mem. The producer reports its grants to the daemon, and the daemon honours
 * each for the one subscription that names it. A grant ends when xrayctl erases it, or when the
 * daemon says that its subscription has gone. A forked child has a copy of its parent's grants.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* xrayctl finds the page by this name in /proc/PID/maps. */
#define CONSENT_PAGE_NAME "xrayd-consent"

/* Not every msgpack library keeps larger numbers exact. */
#define CONSENT_ID_MAX ((UINT64_C(1) << 53) - 1)

enum { CONSENT_GRANTS_MAX = 64 };

struct consent_grant {
    uint64_t id;  /* Random, and not 0. A place in the page is free if this is 0. */
    uint64_t uid; /* Of the subscriber, so that the id is of no use to another user. */
};

static inline bool grants_equal(struct consent_grant a, struct consent_grant b)
{
    return a.id == b.id && a.uid == b.uid;
}
