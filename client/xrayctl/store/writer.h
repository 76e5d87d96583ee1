/*
 * Keeps a watch's calls in a store, within its bounds, and notes when it was watching.
 *
 * A write that fails, as on a full disk, is undone and tried afresh with the next call. The time
 * between then counts as unwatched.
 */
#pragma once

#include "subscriber/catalog.h"
#include "subscriber/request.h"
#include "xrayctl/store/bounds.h"

struct store_writer;

/* Borrows `path` and `request`. A bound of 0 stays as it was. Says why if it returns NULL. */
struct store_writer *store_writer_open(const char *path, struct store_bounds bounds,
                                       const struct request *request);
/* Returns false if any call could not be kept. */
bool store_writer_close(struct store_writer *writer);

/* Takes every frame of the source, for the sake of its processes, gaps and warnings. */
void store_writer_observe(struct store_writer *writer, const struct process *process,
                          const struct frame *frame);
void store_writer_forget(struct store_writer *writer, const struct process *process);
/* Adds one row of a `calls` frame. */
void store_writer_add(struct store_writer *writer, struct process *process,
                      const struct frame *frame, size_t index);
/* Writes what has been added. Returns how many milliseconds may pass before the next call. */
uint64_t store_writer_commit(struct store_writer *writer);
