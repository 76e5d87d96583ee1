/* What `history` says before the calls themselves. */
#pragma once

#include "xrayctl/store/coverage.h"

/* Lines on how many calls there are, when they were made, and their commonest causes. */
void history_put_summary(struct buffer *out, const struct search *search);
/* That and the coverage, as one `history` row. */
void history_put_json(struct buffer *out, const struct search *search,
                      const struct coverage *coverage);
