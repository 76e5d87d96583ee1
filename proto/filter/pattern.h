/*
 * What text is compared with: exact bytes, a glob or a regular expression.
 *
 * All the patterns of a filter draw on one allowance of work, in units of roughly a nanosecond.
 * It is topped up in proportion to the text that they are given, and has a ceiling. So neither
 * one long search nor many slow ones can hold up the daemon.
 */
#pragma once

#include "proto/filter/glob.h"

enum pattern_kind { PATTERN_EXACT, PATTERN_GLOB, PATTERN_REGEX };

struct pattern {
    enum pattern_kind kind;
    struct text source;
    struct pcre2_real_code_8 *regex;
    int64_t work_per_step;
};

/* What the patterns of one filter share. Start it with matcher_init(). */
struct matcher {
    int64_t work;        /* What is left. */
    uint64_t steps;      /* What was used, in all. */
    const char *failure; /* Once it is set, no glob or regular expression matches. */
    struct pcre2_real_match_data_8 *match_data;
    struct pcre2_real_match_context_8 *context;
    const struct pattern *running;
    size_t position;
};

struct pattern_error {
    size_t offset;
    char message[128];
};

/* Borrows `source`. Release the pattern even if this fails. */
bool pattern_compile(struct pattern *pattern, enum pattern_kind kind, struct text source,
                     struct matcher *matcher, struct pattern_error *error);
void pattern_release(struct pattern *pattern);
bool pattern_matches(const struct pattern *pattern, struct text text, struct matcher *matcher);

void matcher_init(struct matcher *matcher);
void matcher_release(struct matcher *matcher);
/* Tops the allowance up for one name or payload, however many patterns will look at it. */
void matcher_allow(struct matcher *matcher, size_t size_bytes);
