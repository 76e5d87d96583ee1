/* Time for each call path: a tree of the stacks that a tap has seen since its last report. */
#pragma once

#include "engine/sieve.h"

/* A zeroed struct is an empty tree. */
struct paths {
    struct id_map nodes; /* By parent and slot. */
    struct path_node *first;
    struct path_node *last;
};

/* Reports by itself when the tree is as large as a frame should be. */
void paths_add(struct paths *paths, struct quota *quota, struct tap *tap,
               const struct call_batch *batch, struct picks picks);

/* Sends the tree, and leaves it empty. */
void paths_report(struct paths *paths, struct quota *quota, struct tap *tap);
