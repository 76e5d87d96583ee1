/* A slow call in words: where its time went. `explain` prints this, and `top` draws it. */
#pragma once

#include "xrayctl/base/output.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/model/slow_call.h"

/* Appends "running 141 ms, blocked 2 ms, waiting for a CPU 191 ms", without a wait under 0.1%. */
void explanation_put_waits(struct buffer *out, const struct slow_call *call);

/*
 * Appends a line for each path that took 1% of the call or more, and each event where it was
 * logged. The lines are escaped, and each starts with `indent` spaces or more.
 */
void explanation_put_tree(struct output *output, const struct slow_call *call,
                          struct short_names *labels, size_t indent);
