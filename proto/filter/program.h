/*
 * A compiled filter: its comparisons in the order in which they were written. Each says where to
 * go on if it is false and if it is true, always forwards, so `&&`, `||` and `!` cost nothing.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/filter/filter.h"
#include "proto/filter/pattern.h"
#include "proto/filter/value.h"

enum { NEXT_REJECT = FILTER_TERMS_MAX, NEXT_ACCEPT };

enum order { ORDER_LESS = 1 << 0, ORDER_EQUAL = 1 << 1, ORDER_GREATER = 1 << 2 };

/* The right side of a comparison that is more than a range of integers. */
struct operand {
    bool is_text;
    struct pattern pattern; /* If it is text. */
    enum value_type type;   /* If not: VALUE_NULL, VALUE_BOOLEAN, or VALUE_DOUBLE for any number. */
    long double number;
    unsigned orders; /* How a value may stand to `number`. */
    size_t key_count;
    struct text keys[];
};

struct term {
    enum filter_field field;
    uint16_t next[2];
    bool negated; /* True if the field is there and the test fails. */
    /* An integer passes if it is at most `span` above `low`, counting round the top. */
    uint64_t low, span;
    uint64_t bits; /* A name's bit in name_bits, or the values of `kind` or `end` that pass. */
    struct operand *operand;
};

struct filter {
    struct term *terms;
    size_t term_count;
    unsigned fields;
    struct matcher matcher;
    uint64_t event_steps;    /* The work on events, beside that of the matcher. */
    bool events_allowed_for; /* This evaluation has topped up the matcher. */
    /* The value of the payload that was last looked into, during one evaluation. */
    const struct filter_event *decoded_event;
    struct buffer decoded;
    size_t strings_size;
    char strings[]; /* What keys and patterns point to. As long as the filter's text. */
};

/* Whether a term on `data` or `event_type` holds for the subject's events. */
bool term_test_events(struct filter *filter, const struct term *term,
                      const struct filter_subject *subject);
bool term_test_captured(struct filter *filter, const struct term *term,
                        const struct filter_subject *subject);
