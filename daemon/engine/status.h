/* The answers to `ps` and `status`, but for their `end`. */
#pragma once

#include "engine/subscriber.h"

void status_send_processes(struct subscriber *subscriber);
void status_send_counters(struct subscriber *subscriber);
