/*
 * Unwinds and names the stacks in sightings. An *image* is a program with its libraries, at certain
 * addresses. Reading their files is slow, so the processes of a forking server share one image.
 */
#pragma once

#include "xrayctl/source/process/stacks.h"

struct image {
    uint64_t key;
    size_t user_count;
    struct target target;
    struct stack_reader reader;
};

/*
 * Finds or makes the target's image in `images`, a map by key. Its files are opened at once, so it
 * serves after the process has ended. NULL if it cannot be unwound.
 */
struct image *image_acquire(struct id_map *images, const struct target *target);
/* Takes NULL too. */
void image_release(struct id_map *images, struct image *image);

/* Sets `image->reader.unwinder.addresses`. Returns whether they reach the start of the thread. */
bool image_unwind(struct image *image, const struct thread_copy *copy);

/* Where, within its file, the function at `address` starts. 0 if that is unknown. */
uint64_t image_function_start(struct image *image, uint64_t address);
