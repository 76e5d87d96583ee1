/* What the ending of an output file's name says about its format. */
#pragma once

#include "xrayctl/base/command.h"

/*
 * The index of the command's format that `path` calls for, or 0. Warns if the ending is that of a
 * format which the command cannot write.
 */
int ending_choose_format(const struct command *command, const char *path);
