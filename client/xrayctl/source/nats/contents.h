/* What a frame holds, as both ends of the bus must see it. `records` rows must be decoded. */
#pragma once

#include "proto/frames/frame_reader.h"

enum mention { MENTION_FUNCTION, MENTION_EVENT_TYPE, MENTION_THREAD };

typedef void mention_handler(void *context, enum mention kind, uint32_t id);

/* Calls `handler` for each id whose name the frame needs, maybe more than once. */
void contents_mention(const struct frame *frame, mention_handler *handler, void *context);
/* Its rows as a gap would count them in that view. A gap that counts such rows stands for them. */
uint64_t contents_rows(const struct frame *frame, const char *view);
/* What those rows are. */
enum gap_unit contents_unit(const char *view);
