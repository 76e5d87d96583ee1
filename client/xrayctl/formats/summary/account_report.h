/* A model's rows, as `xrayctl account` prints them. */
#pragma once

#include "xrayctl/base/output.h"
#include "xrayctl/model/model.h"
#include "xrayctl/source/open/places.h"

/* Each prints the model's first `count` rows, in the order that they have. */
void account_report_text(struct output *output, const struct model *model, size_t count);
void account_report_json(struct output *output, const struct model *model, size_t count);
void account_report_csv(struct output *output, const struct model *model, size_t count,
                        struct places *places);
/* The keys of a `function` row from `count` on. */
void account_report_figures(struct buffer *out, const struct model_row *row);
