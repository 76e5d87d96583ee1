/* Writes a comparison as text, as JSON Lines, or as a flame graph. */
#pragma once

#include "xrayctl/formats/summary/profile.h"
#include "xrayctl/model/comparison.h"

/* The first `top` of the functions that changed, or with `all` of every function. */
void diff_report_text(struct output *output, const struct comparison *comparison, bool all,
                      uint64_t top);
void diff_report_json(struct output *output, const struct comparison *comparison, uint64_t top);
/* The paths of `after`, in the colours of their changes. Both profiles must have their paths. */
void diff_report_svg(struct output *output, const struct comparison *comparison,
                     const struct profile *before, struct profile *after);

/* Appends "slower for each call, called more often". */
void diff_put_verdict(struct buffer *out, const struct difference *difference);
