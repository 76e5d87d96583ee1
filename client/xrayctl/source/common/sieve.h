/*
 * Applies --filter, --functions and --skip to rows that a daemon has already made, such as those
 * that forwarders publish. It only leaves rows out: stacks and self times stay as they were traced.
 */
#pragma once

#include "proto/filter/filter.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/source/common/source.h"

struct sieve {
    const struct request *request;
    struct filter *filter; /* Or NULL. */
    struct key_map names;  /* What the globs and the filter make of each. */
    struct buffer rows, bytes, marks, events, captured;
};

/* Borrows `request`. Returns false, and fills `refusal`, if its filter does not compile. */
bool sieve_init(struct sieve *sieve, const struct request *request, struct refusal *refusal);
void sieve_release(struct sieve *sieve);

/*
 * Narrows `frame`, whose rows are decoded, until the next call. Returns false if nothing is left.
 * `filtered` says that the daemon has applied the same filter already.
 */
bool sieve_apply(struct sieve *sieve, struct process *process, bool filtered, struct frame *frame);

/* What the globs make of a name, and the bits that filter_match_name() gives it. */
struct name_verdict {
    bool chosen;
    uint64_t process_bits, function_bits, stack_bits;
};

/* It lasts as long as the sieve. */
const struct name_verdict *sieve_judge(struct sieve *sieve, const char *name);

/* NULL, or why the filter's answers can no longer be trusted. */
const char *sieve_failure(const struct sieve *sieve);

/* Compiles a filter for the rows of the request's view. */
struct filter *sieve_compile(const struct request *request, const char *text, size_t size,
                             struct filter_error *error);
