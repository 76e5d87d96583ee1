/* A source: the running daemon, or a private one for a command or a file. */
#pragma once

#include "xrayctl/source/common/driver.h"

extern const struct source_driver daemon_driver;
