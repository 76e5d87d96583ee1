/* Compiles FIELD OPERATOR VALUE into one term, and checks that the three go together. */
#pragma once

#include "proto/filter/lexer.h"
#include "proto/filter/program.h"

struct parser {
    struct lexer lexer;
    struct filter *filter;
    enum filter_scope scope;
    unsigned nesting;
    unsigned name_terms;
    unsigned data_terms;
};

/* `term` is zeroed and belongs to the filter. Returns false after reporting an error. */
bool comparison_parse(struct parser *parser, struct term *term);
