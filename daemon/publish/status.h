/* The answers to `ps` and `status`, but for their `end`. */
#pragma once

#include "daemon/publish/subscription.h"

void status_send_processes(const struct publisher *publisher, struct subscriber *subscriber);
void status_send_counters(const struct publisher *publisher, struct subscriber *subscriber);
