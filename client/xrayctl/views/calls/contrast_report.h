/* The result of `explain --compare`. */
#pragma once

#include "xrayctl/base/output.h"
#include "xrayctl/model/contrast.h"

/* Appends text, or one `comparison` row. */
void contrast_report(struct output *output, const struct contrast *contrast, bool as_json);
