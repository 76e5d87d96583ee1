/* Puts a question such as `ps` to a daemon, for xrayctl's own use. It says nothing if that fails.
 */
#pragma once

#include "subscriber/connection.h"
#include "xrayctl/source/common/source.h"

/*
 * Hands each frame of the answer to `handler`, and gives up on a daemon that falls silent. Returns
 * whether there is a daemon. `connection` is left closed, and tells where it was found.
 */
bool question_ask(struct connection *connection, const char *dir, const struct request *request,
                  frame_handler *handler, void *context);
