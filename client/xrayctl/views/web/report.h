/* Writes what the page shows, as the JSON that client/web/page/api.js calls a View. */
#pragma once

#include "xrayctl/views/web/dashboard.h"
#include "xrayctl/views/web/range.h"

void report_write(struct buffer *out, struct dashboard *dashboard, struct collector *collector,
                  const struct page_query *query);
/* Appends an object. */
void report_put_refusal(struct buffer *out, const struct refusal *refusal);
