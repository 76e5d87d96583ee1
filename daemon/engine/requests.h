/* Takes a subscriber from its request to its last frame. */
#pragma once

#include "engine/subscriber.h"

void requests_feed(struct subscriber *subscriber, const uint8_t *bytes, size_t size);
void requests_end_input(struct subscriber *subscriber);
/* The daemon is stopping. */
void requests_stop(struct subscriber *subscriber);

/* Moves it on, if what it waits for has happened. Returns whether it still waits. */
bool requests_advance(struct subscriber *subscriber);
