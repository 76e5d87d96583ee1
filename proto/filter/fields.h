/* The fields of the language: their spellings, their types and the scopes that have them. */
#pragma once

#include "proto/filter/lexer.h"

enum field_type {
    FIELD_INTEGER,
    FIELD_DURATION,
    FIELD_NAME,
    FIELD_CHOICE,
    FIELD_DATA,
    FIELD_EVENT
};

struct field {
    const char *name;
    enum filter_field bit;
    enum field_type type;
    unsigned scopes;
    const char *example; /* An operator and a value. */
    const char *const *choices;
    size_t choice_count;
};

/* The field that the current token names. Otherwise NULL, after an error with a suggestion. */
const struct field *field_find(struct lexer *lexer, enum filter_scope scope);

/* The field's choice that `word` most likely stands for, or NULL. */
const char *field_nearest_choice(const struct field *field, struct text word);

struct word_list {
    char text[256];
};

struct word_list field_list_choices(const struct field *field);
