#pragma once

#include "producer/send/link.h"
#include "producer/sleds/objects.h"

/*
 * Sends the daemon the files that it lacks, or with `afresh` all of them. True if it should be
 * asked what to patch. It needs no lock, since it touches no library.
 */
bool announce_objects(struct objects *objects, struct link *link, bool afresh);
