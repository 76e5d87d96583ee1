/* The language of --capture: `FUNCTION(EXPRESSION, ...)`, or a bare `FUNCTION`. */
#pragma once

#include "proto/filter/glob.h"

enum {
    CAPTURE_SPECS_MAX = 16,
    CAPTURE_EXPRESSIONS_MAX = 16,
    CAPTURE_STEPS_MAX = 12,
    CAPTURE_ERROR_BYTES = 320,
};

/* All texts point into what was parsed. */
struct capture_spec {
    struct text function; /* A glob. */
    size_t count;         /* 0 means every parameter, and the result. */
    struct text expressions[CAPTURE_EXPRESSIONS_MAX];
};

struct capture_step {
    struct text member; /* Empty for an index. */
    uint32_t index;
    size_t start; /* Where its `->`, `.` or `[` is in the expression. */
};

struct capture_expression {
    struct text root; /* A parameter, or `return`. */
    size_t step_count;
    struct capture_step steps[CAPTURE_STEPS_MAX];
    bool is_result;
    bool as_string;
    struct text length; /* The parameter that has the text's length, or empty. */
};

/* Also checks each expression. */
bool capture_spec_parse(const char *text, struct capture_spec *spec,
                        char error[CAPTURE_ERROR_BYTES]);
/* Returns NULL, or what is wrong. */
const char *capture_expression_parse(struct text text, struct capture_expression *expression);
