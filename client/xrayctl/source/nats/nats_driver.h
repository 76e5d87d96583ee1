/* A source: what forwarders publish on NATS. */
#pragma once

#include "xrayctl/source/common/driver.h"

extern const struct source_driver nats_driver;
