/* A payload's value is one that msgpack-c unpacks, and decoding it again changes nothing. */
#include "fuzz.h"

#include <msgpack.h>

#include "proto/filter/payload.h"

static void check_value(const struct buffer *value)
{
    msgpack_unpacked unpacked;
    size_t used = 0;
    msgpack_unpacked_init(&unpacked);
    REQUIRE(msgpack_unpack_next(&unpacked, (const char *)value->data, value->size, &used) ==
            MSGPACK_UNPACK_SUCCESS);
    REQUIRE(used == value->size);
    msgpack_unpacked_destroy(&unpacked);

    struct buffer again = {0};
    REQUIRE(payload_decode(ENCODING_MSGPACK, value->data, value->size, &again));
    REQUIRE(again.size == value->size && memcmp(again.data, value->data, again.size) == 0);
    buffer_release(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (enum event_encoding encoding = 0; encoding < ENCODING_COUNT; encoding++) {
        struct buffer value = {0};
        if (payload_decode(encoding, bytes, size, &value))
            check_value(&value);
        else
            REQUIRE(value.size == 0);
        buffer_release(&value);
    }
    return 0;
}
