/* What xrayctl and its witness say to each other, and the witness's main loop. */
#pragma once

#include "xrayctl/source/witness/recall.h"

enum order_kind { ORDER_AIM, ORDER_WATCH, ORDER_FORGET, ORDER_TESTIFY, ORDER_STOP };

/* The last two are answered with a line. */
struct order {
    enum order_kind kind;
    uint32_t proc;
    uint32_t id;             /* The pid to watch, or the tid to testify on. */
    uint32_t path_bytes;     /* So many follow: the file to record in. */
    uint64_t from_ns, to_ns; /* In Unix time. */
    /* ORDER_AIM says which calls are to be explained. */
    struct recall_address recall;
    uint64_t over_ns;
};

/* Writes an empty line once it is ready, and then obeys the orders that come on `fd`. */
_Noreturn void witness_child_run(int fd, double budget_percent, uint64_t sample_period_ns);
