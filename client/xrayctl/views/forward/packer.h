/*
 * Packs one subscription's frames into parcels. Each parcel gets the `process`, `clock`, `names`,
 * `thread` and `event_type` frames that its own rows need, so a reader can begin at any parcel,
 * and the loss of one costs no other. It uses each process's `user`.
 */
#pragma once

#include "subscriber/catalog.h"
#include "subscriber/request.h"
#include "xrayctl/views/forward/publisher.h"

struct packer {
    struct publisher *publisher;
    struct channel channel;
    struct parcel_head head; /* Of the parcel that is being filled. */
    struct buffer frames;
    struct id_map processes;
    uint64_t send_at_ms;
    uint64_t roll_at_ms;
};

void packer_init(struct packer *packer, struct publisher *publisher, const char *host,
                 const struct request *request);
/* After the publisher has closed, and every process is forgotten. */
void packer_release(struct packer *packer);

/* Takes every frame of the source, with the rows of `records` decoded. */
void packer_add(struct packer *packer, struct process *process, const struct frame *frame);
void packer_forget(struct packer *packer, struct process *process);
/* Sends what is due. Returns how soon to call it again. */
uint64_t packer_tick(struct packer *packer);
/* Sends the rest, and the end of the stream. */
void packer_finish(struct packer *packer);
