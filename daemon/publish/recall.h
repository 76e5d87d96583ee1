/*
 * Answers `recall`: what a thread was in at some moment. xrayctl asks that when it has seen one
 * thread hold up another, to show the values that the first one's call had captured.
 *
 * The question comes on a connection of its own. It names the subscription by a *token*, a random
 * number that the subscription's request had too, so values go only to the view that captured them.
 */
#pragma once

#include "proto/base/buffer.h"

struct call_batch;
struct observation;
struct publisher;
struct request;
struct subscriber;

/* A subscription's latest calls that have captured values. A zeroed struct is empty. */
struct recall_log {
    struct buffer older, newer;
};

void recall_keep(struct observation *observation, const struct call_batch *batch);
void recall_log_release(struct recall_log *log);

/* Sends a `recalled` frame, unless the user has no subscription with the question's token. */
void recall_answer(const struct publisher *publisher, struct subscriber *subscriber,
                   const struct request *question);
