/* The answers to `ps`, `stacks` and `status`, but for their `end`. */
#pragma once

#include "daemon/publish/subscription.h"

void status_send_processes(const struct publisher *publisher, struct subscriber *subscriber);
/* The open calls that some subscription is pairing. `pid` is 0 for all processes. */
void status_send_stacks(const struct publisher *publisher, struct subscriber *subscriber,
                        uint32_t pid);
void status_send_counters(const struct publisher *publisher, struct subscriber *subscriber);
