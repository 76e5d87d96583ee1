/* Reads what `account --format json` wrote back into a model. */
#pragma once

#include <stdio.h>

#include "xrayctl/model/model.h"

/* Whether the file starts as that JSON does. It must be seekable, and is left at its start. */
bool account_file_is_json(FILE *file);
/* Rows of one function add up. `name` is for messages. Returns false after saying why. */
bool account_file_read(FILE *file, const char *name, struct model *model);
