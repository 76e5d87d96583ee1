/*
 * The `explain` view: the slow calls of some functions, each with the tree of what happened inside
 * it. A call that goes on for long is also sent before it ends.
 */
#pragma once

#include "daemon/publish/view.h"

extern const struct view EXPLAIN_VIEW;
