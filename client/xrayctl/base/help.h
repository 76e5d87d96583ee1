/* What --help prints for a command. */
#pragma once

#include "xrayctl/base/options.h"

/* `specs` are all its options. */
void help_write(struct buffer *out, const struct command *command, const struct option_spec *specs);
/* Appends "text|json", or nothing if the option has no choices. */
void help_write_choices(struct buffer *out, const struct option_spec *spec);
