/* The commands, in the order of --help. Each file here defines one `NAME_command`. */
#pragma once

#include "xrayctl/base/command.h"

/* clang-format off */
#define COMMANDS(EACH) \
    EACH(explain) EACH(history) EACH(subscribe) EACH(account) EACH(top) \
    EACH(stacks) EACH(flame) EACH(graph) EACH(diff) EACH(web) \
    EACH(metrics) EACH(forward) EACH(record) EACH(snapshot) EACH(send) \
    EACH(dump) EACH(ps) EACH(functions) EACH(status)
/* clang-format on */

#define COMMAND_DECLARE(name) extern const struct command name##_command;
COMMANDS(COMMAND_DECLARE)
