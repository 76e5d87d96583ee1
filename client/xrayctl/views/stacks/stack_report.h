/* The stacks of all threads of one process, as text or JSON. */
#pragma once

#include "xrayctl/base/key_map.h"
#include "xrayctl/base/output.h"

#include <sys/types.h>

/* Appends to `output`. `dir` is as --dir gave it. Returns false after saying why some or all could
 * not be read. */
bool stack_report_write(struct output *output, const char *dir, pid_t pid, bool json,
                        struct key_map *said);
