/* What a view's command line asks for by name, which decides what is planned. */
#pragma once

#include "xrayctl/base/options.h"

struct wish {
    char *glob;
    bool is_plain;     /* It has no wildcard, so libraries are searched for it. */
    bool is_explained; /* Its tail calls are followed. */
    char *word;        /* Any symbol that a plain name matches contains this. */
    uint32_t address;  /* Of a function that is asked for as @(ADDRESS), or 0. */
};

struct wishes {
    struct buffer names; /* Of struct wish. */
    struct string_list libraries;
    uint64_t token; /* Equal for equal wishes, and 0 for none. See proto/ingest/plan.h. */
};

/* It borrows the globs of libraries from `options`. */
void wishes_read(struct wishes *wishes, const struct options *options);
void wishes_release(struct wishes *wishes);

/* `symbol` is as the binary has it, mangled. */
bool wish_matches(const struct wish *wish, const char *symbol);
