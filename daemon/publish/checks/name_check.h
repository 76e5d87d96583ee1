/*
 * Finds the names in a request that match nothing, and says once what may have been meant. A name
 * is judged against all processes together, since most have nothing to do with any one request.
 */
#pragma once

#include "daemon/publish/request.h"
#include "daemon/symbols/symbols.h"

struct name_check;

/* Borrows the request, whose filter must compile in that scope. */
struct name_check *name_check_new(const struct request *request, enum filter_scope scope);
void name_check_free(struct name_check *check);

/* What the names are meant to match. */
void name_check_add_process(struct name_check *check, const char *name);
void name_check_add_functions(struct name_check *check, const struct symbols *symbols);

/* Appends a warning for each name that has matched nothing, unless nothing of its kind was added.
 */
void name_check_judge(struct name_check *check, struct buffer *out);
bool name_check_has_warned(const struct name_check *check);
