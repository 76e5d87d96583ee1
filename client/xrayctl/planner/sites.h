/*
 * Chooses the instructions that become jumps to stubs.
 *
 * An entry needs one site on every path from the function's start, before anything else can join
 * that path. An exit needs one on every path that leads to it; the stub then holds a copy of all
 * between the site and the exit. Neither search can pass a call or a pinned instruction, since a
 * thread would come back into the original there.
 *
 * An instruction that may fault is never moved: a signal handler would see the stub's address, and
 * a program can install one at any time.
 */
#pragma once

#include "xrayctl/planner/graph.h"

enum site_form {
    SITE_NONE,       /* It is only copied. */
    SITE_JUMP,       /* It may reach into the padding behind it. */
    SITE_SHORT_JUMP, /* To a landing. */
    SITE_CALL,       /* A call that goes to the stub, and from there to its callee. */
    SITE_LEFT,       /* An exit that may fault. Its stub has only the sled, and jumps back to it. */
};

/* An instruction that has a place in a stub. */
struct move {
    uint32_t index;
    uint32_t landing;
    struct prologue prologue; /* For an entry. */
    uint8_t form;
    bool is_entry;
};

struct sites {
    struct buffer *moves; /* For each part that is an entry, those of its function, in order. */
    uint32_t part_count;
};

/* Padding is scarce, so this plans all functions at once. It refuses those that find no room. */
void sites_choose(struct sites *sites, struct graph *graph);
void sites_release(struct sites *sites);
