#include "audit.h"

#include "support/test.h"

static const struct {
    const char *request;
    unsigned rows_per_round;
} VIEWS[AUDIT_VIEW_COUNT] = {
    {"{'op':'subscribe'}", 4},
    {"{'op':'subscribe','filter':'function == \"step\"'}", 2},
    {"{'op':'subscribe','functions':'other'}", 2},
    {"{'op':'subscribe','view':'calls','filter':'end == \"return\"'}", 2},
    {"{'op':'subscribe','view':'stats','interval_ms':20,'by_thread':true}", 2},
};

void audit_open(struct audit *audit, unsigned view)
{
    *audit = (struct audit){.ledger = ledger_subscribe(VIEWS[view].request),
                            .rows_per_round = VIEWS[view].rows_per_round};
}

static struct claim *claim_of(struct audit *audit, pid_t pid)
{
    for (size_t i = 0; i < audit->claim_count; i++)
        if (audit->claims[i].pid == pid)
            return &audit->claims[i];
    ck_assert_uint_lt(audit->claim_count, AUDIT_CLAIMS_MAX);
    audit->claims[audit->claim_count] = (struct claim){.pid = pid};
    return &audit->claims[audit->claim_count++];
}

void audit_expect(struct audit *audit, pid_t pid, uint64_t rounds, bool is_certain)
{
    struct claim *claim = claim_of(audit, pid);
    claim->least += is_certain ? rounds : 0;
    claim->most += rounds;
}

void audit_expect_end(struct audit *audit, pid_t pid)
{
    claim_of(audit, pid)->has_ended = true;
}

static bool claim_is_met(const struct audit *audit, const struct claim *claim)
{
    const struct account *account = ledger_find(audit->ledger, claim->pid);
    if (!account)
        return false;
    uint64_t rows = account->delivered + account->lost;
    uint64_t least = claim->least * audit->rows_per_round;
    uint64_t most = claim->most * audit->rows_per_round;
    if (rows > most || (account->has_ended && rows < least) || account->has_uncounted_gap)
        test_fail("pid %d made %lu to %lu rows, but %lu were delivered and %lu lost%s", claim->pid,
                  least, most, account->delivered, account->lost,
                  account->has_uncounted_gap ? ", and a gap had no count" : "");
    return claim->has_ended ? account->has_ended : rows >= least;
}

static void claim_close(struct audit *audit, size_t index, struct audit_totals *totals)
{
    struct claim *claim = &audit->claims[index];
    const struct account *account = ledger_find(audit->ledger, claim->pid);
    bool is_exact = claim->least == claim->most;
    totals->balanced += is_exact;
    totals->balanced_with_gaps += is_exact && account->lost > 0;
    totals->disturbed += !is_exact;
    totals->delivered += account->delivered;
    totals->lost += account->lost;
    ledger_forget(audit->ledger, account);
    *claim = audit->claims[--audit->claim_count];
}

void audit_catch_up(struct audit *audit, struct audit_totals *totals)
{
    for (size_t i = audit->claim_count; i-- > 0;) {
        uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS;
        while (!claim_is_met(audit, &audit->claims[i]))
            if (!ledger_read(audit->ledger) || now_ms() > deadline_ms)
                test_fail("rows of pid %d never came. %s", audit->claims[i].pid,
                          audit->ledger->error);
        if (audit->claims[i].has_ended)
            claim_close(audit, i, totals);
    }
}

void audit_finish(struct audit *audit, struct audit_totals *totals)
{
    audit_catch_up(audit, totals);
    ledger_finish(audit->ledger);
    while (audit->claim_count > 0) {
        ck_assert(claim_is_met(audit, &audit->claims[0]));
        claim_close(audit, 0, totals);
    }
    audit_abandon(audit, totals);
}

void audit_abandon(struct audit *audit, struct audit_totals *totals)
{
    totals->disturbed += audit->claim_count;
    ledger_close(audit->ledger);
    audit->ledger = NULL;
}
