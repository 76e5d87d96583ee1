/* Asks the xrayctl that has launched the program for plans: see PLAN_SOCKET_VARIABLE. */
#pragma once

#include "producer/send/guard.h"
#include "producer/send/settings.h"

/*
 * Waits for the answer, and returns whether it has brought plans, which are then on offer. With no
 * biases it asks about all objects. `guard` is the sender's, or NULL on one of the program's
 * threads.
 */
bool plan_desk_ask(const struct settings *settings, const uint64_t *biases, size_t count,
                   struct guard *guard);
