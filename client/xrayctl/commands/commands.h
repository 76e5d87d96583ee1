/* Declares `NAME_command` for each command in list.h. */
#pragma once

#include "xrayctl/base/command.h"

#define COMMAND(name) extern const struct command name##_command;
#include "xrayctl/commands/list.h"
#undef COMMAND
