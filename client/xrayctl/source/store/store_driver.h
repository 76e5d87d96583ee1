/* A store as a source, for --file. Its statistics are those of the stored calls alone. */
#pragma once

#include "xrayctl/source/common/driver.h"

extern const struct source_driver store_driver;
