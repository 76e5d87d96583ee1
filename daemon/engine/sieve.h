/*
 * Picks the rows of a batch that pass a tap's functions and filter.
 *
 * A filter is judged once for each function. The rows of a batch are grouped by function, once
 * for all taps, so a narrow filter costs a look at the groups that it could match, and no more.
 */
#pragma once

#include "engine/tap.h"

/* Indices into the batch, in rising order. They last until the sieve is used again. */
struct picks {
    const uint16_t *indices;
    size_t count;
};

struct sieve *sieve_new(void);
void sieve_free(struct sieve *sieve);

/* Says that the last batch of that kind is gone. */
void sieve_begin_records(struct sieve *sieve);
void sieve_begin_calls(struct sieve *sieve);

/* Both count the rest as filtered out, and end the feed if its filter fails. */
struct picks sieve_records(struct tap *tap, const struct delivery *delivery);
struct picks sieve_calls(struct tap *tap, const struct call_batch *batch);

struct filter_subject sieve_process_subject(struct filter *filter, const struct process *process);
/* Fills the tap's entry for that slot, and adds to its candidates. */
void sieve_judge_slot(struct tap *tap, uint32_t slot);
