/* Writes what the page shows, as the JSON that client/web/page/api.js calls a View. */
#pragma once

#include "xrayctl/views/web/dashboard.h"
#include "xrayctl/views/web/range.h"

void report_write(struct buffer *out, struct dashboard *dashboard, const struct page_query *query);
