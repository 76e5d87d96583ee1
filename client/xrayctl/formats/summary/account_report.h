/* A table of statistics, as `xrayctl account` prints it. */
#pragma once

#include "xrayctl/base/output.h"
#include "xrayctl/model/stats_table.h"

/* Each prints the table's first `count` entries, in the order that they have. */
typedef void account_report(struct output *output, const struct stats_table *table, size_t count);

account_report account_report_text;
account_report account_report_csv;
account_report account_report_json;
