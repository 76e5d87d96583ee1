/* A stock trace as a process. It is announced at its first record, which gives its pid. */
#pragma once

#include "daemon/ingest/producer.h"

void replay_begin(struct producer *producer);
void replay_feed(struct producer *producer, const uint8_t *bytes, size_t size);
/* Its input has ended, and so does the producer. */
void replay_end(struct producer *producer);
