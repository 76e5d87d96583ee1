#include "producer/record/deferred.h"

#include "producer/base/bytes.h"

static uint32_t record_size_bytes(const struct deferred_record *record)
{
    return sizeof *record + (record->payload_bytes + 7U) / 8 * 8;
}

static struct deferred_record *record_at(struct deferred *deferred, uint32_t offset)
{
    return (struct deferred_record *)((uint8_t *)deferred->words + offset);
}

bool deferred_add(struct deferred *deferred, struct pool *heap,
                  const struct deferred_record *record, const void *payload)
{
    if (atomic_exchange(&deferred->adding, true))
        return false;
    uint32_t used_bytes = atomic_load(&deferred->used_bytes);
    if (!deferred->words)
        deferred->words = pool_take(heap, DEFERRED_BYTES);
    bool fits = deferred->words && record_size_bytes(record) <= DEFERRED_BYTES - used_bytes;
    if (fits) {
        struct deferred_record *copy = record_at(deferred, used_bytes);
        bytes_copy(copy, record, sizeof *record);
        bytes_copy(copy + 1, payload, record->payload_bytes);
        atomic_store(&deferred->used_bytes, used_bytes + record_size_bytes(record));
    }
    atomic_store(&deferred->adding, false);
    return fits;
}

const struct deferred_record *deferred_take(struct deferred *deferred, uint32_t end_bytes)
{
    if (deferred->taken_bytes < end_bytes) {
        const struct deferred_record *record = record_at(deferred, deferred->taken_bytes);
        deferred->taken_bytes += record_size_bytes(record);
        return record;
    }
    deferred->taken_bytes = 0;
    uint32_t expected_bytes = end_bytes;
    if (!atomic_compare_exchange_strong(&deferred->used_bytes, &expected_bytes, 0))
        deferred->taken_bytes = end_bytes;
    return NULL;
}
