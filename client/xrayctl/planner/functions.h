/* Joins the parts of a graph into functions, and finds their exits. */
#pragma once

#include "xrayctl/planner/graph.h"

/*
 * Afterwards each function is a part with `is_entry`. It has a refusal, unless all the ways into,
 * through and out of it are known.
 */
void functions_find(struct graph *graph);
