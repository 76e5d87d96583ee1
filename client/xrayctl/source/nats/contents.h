/* What a frame holds, as both ends of the bus must see it. */
#pragma once

#include "proto/frames/frame_reader.h"

/* Its rows as a gap would count them in that view. A gap that counts such rows stands for them. */
uint64_t contents_rows(const struct frame *frame, const char *view);
/* What those rows are. */
enum gap_unit contents_unit(const char *view);
