/* A subscriber, and what it is owed by each program that it has seen. */
#pragma once

#include "support/ledger.h"

enum { AUDIT_VIEW_COUNT = 5, AUDIT_CLAIMS_MAX = 256 };

/* In rounds of the load program. The two differ only if it was killed at work. */
struct claim {
    pid_t pid;
    uint64_t least;
    uint64_t most;
    bool has_ended;
};

struct audit {
    struct ledger *ledger; /* NULL while there is no subscriber. */
    unsigned rows_per_round;
    unsigned stalled_turns;
    struct claim claims[AUDIT_CLAIMS_MAX];
    size_t claim_count;
};

/* Of the pairs of a subscriber and a program that have been closed. */
struct audit_totals {
    uint64_t balanced;
    uint64_t balanced_with_gaps;
    uint64_t disturbed;
    uint64_t delivered;
    uint64_t lost;
};

/* View 0 has every record. */
void audit_open(struct audit *audit, unsigned view);
void audit_expect(struct audit *audit, pid_t pid, uint64_t rounds, bool is_certain);
void audit_expect_end(struct audit *audit, pid_t pid);

/* Reads until each claim is met, and fails the test if one is exceeded or never met. */
void audit_catch_up(struct audit *audit, struct audit_totals *totals);
/* Both close it: in good order, with every claim checked, or with no word. */
void audit_finish(struct audit *audit, struct audit_totals *totals);
void audit_abandon(struct audit *audit, struct audit_totals *totals);
