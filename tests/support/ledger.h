/*
 * A plain subscriber that only keeps count, for each process, of what it got and what it was told
 * that it lost. It reads when the test says so, and stalls otherwise. A row whose process or
 * function has not been introduced fails the test, as does one after its process's end.
 */
#pragma once

#include <stdint.h>

#include "peer.h"

struct account {
    uint32_t pid;
    uint64_t delivered; /* Records or calls. */
    uint64_t lost;
    uint64_t lost_by_daemon; /* The part of `lost` that is not the process's own overflow. */
    bool has_uncounted_gap;
    bool has_ended;
    bool *named;
    size_t named_count;
};

struct ledger {
    struct peer *peer;
    struct account *accounts; /* By `proc`. */
    size_t account_count;
    size_t ended_count;
    uint64_t delivered;
    uint64_t lost;
    uint64_t filtered; /* From the `end` frame. */
    bool is_finished;
    char error[512]; /* From the `error` frame: "CODE: MESSAGE". */
};

/* Waits for `subscribed`. */
struct ledger *ledger_subscribe(const char *request);
/* Closes the connection, and frees the accounts. */
void ledger_close(struct ledger *ledger);

/* Reads one frame. Returns false once the daemon has closed. */
bool ledger_read(struct ledger *ledger);
/* Counts a frame that the caller has read. */
void ledger_take(struct ledger *ledger, const msgpack_object *frame);
/* Reads until that many processes have ended. */
void ledger_read_ends(struct ledger *ledger, size_t count);
/* Asks to finish, reads all, and checks the `end` frame against its own counts. */
void ledger_finish(struct ledger *ledger);

/* The account of the last process with that pid, or NULL. Valid until the next frame. */
const struct account *ledger_find(const struct ledger *ledger, pid_t pid);
/* Of one that has ended: a later process with its pid is then never taken for it. */
void ledger_forget(struct ledger *ledger, const struct account *account);
