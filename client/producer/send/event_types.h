/* The descriptions that the program has given with xrayd_describe_event. */
#pragma once

#include "producer/send/link.h"

/* Sends those from number `*sent` on, and moves it past them. */
void event_types_send(struct link *link, uint32_t *sent);

/* In a child process, whose parent may have been adding one. */
void event_types_reset_lock(void);
