/* Tells the programs that only start others, whose own functions nobody means to see. */
#pragma once

#include <gelf.h>

#include "xrayctl/source/process/target.h"

/* Whether the process is one of /etc/shells, or a launcher such as env or nice. */
bool program_is_wrapper(const struct target *target, Elf *executable);
