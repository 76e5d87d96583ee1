/* Whether what a forwarder publishes answers a reader's request. */
#pragma once

#include "xrayctl/source/common/sieve.h"
#include "xrayctl/source/nats/parcel.h"

/*
 * `published` is a parcel's `request`. If it does not fit, this appends why to `why`, as the rest
 * of a sentence that starts with the host's name.
 */
bool terms_fit(const msgpack_object *published, const struct options *options,
               const struct sieve *sieve, struct buffer *why);
/* The same for a forwarder's offer, which fits if it has the view. */
bool terms_offered(const msgpack_object *offer, const struct request *request, struct buffer *why);
/* Appends in the same way what the forwarder leaves out that the reader has not asked it to. */
void terms_describe(const msgpack_object *published, const struct request *request,
                    struct buffer *out);

/* Whether the forwarder has applied the very filter that the reader asks for, if any. */
bool terms_share_filter(const msgpack_object *published, const struct request *request);
/* 0 unless the view is `stats`. */
uint64_t terms_interval_ms(const msgpack_object *published);
