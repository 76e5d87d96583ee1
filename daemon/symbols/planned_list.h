/* The functions of a binary with no sleds, from the list in xrayctl's plan. Nobody trusts that. */
#pragma once

#include "daemon/symbols/listing.h"

/* Adds a row with an address for each. `list` holds a struct plan_function for each. */
bool planned_list_read(const struct buffer *list, struct listing *listing);
