/* Acts on the messages of a producer, as its parser gives them. */
#pragma once

#include "daemon/ingest/producer.h"

/* Returns false, having done nothing, if the message has to wait until names are loaded. */
bool messages_take(struct producer *producer);
void messages_take_piece(struct producer *producer);
