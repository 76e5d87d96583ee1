/* Chooses how a value is read, by its type: as a number, an enum's name, an address or text. */
#pragma once

#include "daemon/planner/cursor.h"
#include "proto/base/buffer.h"

/*
 * Sets the plan's form, bits and paths, and appends an enum's labels. False if the type cannot be
 * shown as one value. A path that has no place is left with a count of 0.
 */
bool form_choose(struct cursor value, bool as_string, struct capture_plan *plan,
                 struct buffer *labels);
/*
 * If `holder` is a pointer with its length, and `pointer` is the name of that pointer, has a plan
 * for text stop at that length.
 */
void form_bound_text(struct cursor holder, const char *pointer, struct capture_plan *plan);
