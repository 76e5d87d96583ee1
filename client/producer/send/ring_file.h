/*
 * The sealed memfd in which the rings lie, so that the daemon can read their unsent records after
 * the process has ended. Without it, rings are plain memory and a crash loses those records.
 */
#pragma once

#include "patch/descriptor.h"
#include "record/ring.h"

/* Makes the file and its mappings, unless they exist, and leaves `file` closed if it cannot. */
void ring_file_create(struct descriptor *file);

/* Records of any other epoch no longer count. */
void ring_file_set_epoch(uint64_t epoch);

/* Tells the daemon that the end of the connection will be an orderly exit. */
void ring_file_mark_exited(void);
