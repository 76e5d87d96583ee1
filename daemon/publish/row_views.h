/* The `records` and `calls` views, which send each row that passes the filter as it comes. */
#pragma once

#include "daemon/publish/view.h"

extern const struct view RECORDS_VIEW;
extern const struct view CALLS_VIEW;
