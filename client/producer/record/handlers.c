#include "producer/record/handlers.h"

#include "producer/arch/trampolines.h"
#include "producer/record/threads.h"
#include "proto/ingest/capture.h"
#include "xrayd/producer.h"

static __attribute__((noinline)) void function_capture(struct request *request)
{
    struct capture_registers registers;
    trampoline_saved_registers(request->place, &registers);
    request->tag = sled_tag_unmarked(request->tag);
    request->registers = &registers;
    thread_record(request, request->place);
    request->registers = NULL;
}

static __attribute__((noinline)) void function_slowly(const uint8_t *sled, uintptr_t place,
                                                      uint64_t argument, enum sled_kind kind)
{
    struct request request = {kind, sled_tag(sled, kind), place, sled, .argument = argument};
    if (sled_tag_is_plain(request.tag))
        thread_record(&request, place);
    else if (sled_tag_is_marked(request.tag))
        function_capture(&request);
}

static inline __attribute__((always_inline)) void
function_record(enum sled_kind kind, const uint8_t *sled, uintptr_t place, uint64_t argument)
{
    /* Read first, so that a signal handler which interrupts the record has later times. */
    uint64_t now = machine_ticks();
    uint32_t tag = sled_tag(sled, kind);
    uintptr_t key = machine_thread_pointer();
    struct slot *slot = slots_find(key);
    if (__builtin_expect(!slot || !sled_tag_is_plain(tag), false) ||
        !slot_try_enter(slot, key, place)) {
        function_slowly(sled, place, argument, kind);
        return;
    }
    bool written = recorder_try_function(slot->recorder, now, kind, sled, tag, place, argument);
    slot_leave(slot);
    if (!written)
        function_slowly(sled, place, argument, kind);
    else if (__builtin_expect(atomic_load_explicit(&slot->has_deferred, memory_order_relaxed), 0))
        thread_record(NULL, place);
}

void handler_enter(const uint8_t *sled, uintptr_t place)
{
    function_record(SLED_ENTER, sled, place, 0);
}

void handler_exit(const uint8_t *sled, uintptr_t place)
{
    function_record(SLED_EXIT, sled, place, 0);
}

void handler_tail_exit(const uint8_t *sled, uintptr_t place)
{
    function_record(SLED_TAIL_EXIT, sled, place, 0);
}

void handler_enter_arg(const uint8_t *sled, uintptr_t place, uint64_t argument)
{
    function_record(SLED_ENTER_ARG, sled, place, argument);
}

/* Where the function that uses this has its return address. */
#define OWN_PLACE() ((uintptr_t)__builtin_dwarf_cfa() - sizeof(uintptr_t))

static __attribute__((noinline)) void event_record(uintptr_t place, enum sled_kind kind,
                                                   uint16_t type, const void *data,
                                                   size_t size_bytes)
{
    struct request request = {kind, type, place, .data = data, .size_bytes = size_bytes};
    uint64_t now = machine_ticks();
    uintptr_t key = machine_thread_pointer();
    struct slot *slot = slots_find(key);
    bool written = false;
    if (slot && slot_try_enter(slot, key, place)) {
        written = recorder_try_event(slot->recorder, now, &request);
        slot_leave(slot);
    }
    if (!written || atomic_load_explicit(&slot->has_deferred, memory_order_relaxed))
        thread_record(written ? NULL : &request, place);
}

void handler_custom_event(const void *data, size_t size_bytes)
{
    event_record(OWN_PLACE(), SLED_CUSTOM_EVENT, 0, data, size_bytes);
}

/* clang 14 leaves garbage above the type's 16 bits. */
void handler_typed_event(size_t type, const void *data, size_t size_bytes)
{
    event_record(OWN_PLACE(), SLED_TYPED_EVENT, (uint16_t)type, data, size_bytes);
}

void xrayd_event(const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.recording, memory_order_relaxed))
        event_record(OWN_PLACE(), SLED_CUSTOM_EVENT, 0, data, size);
}

void xrayd_typed_event(uint16_t type, const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.recording, memory_order_relaxed))
        event_record(OWN_PLACE(), SLED_TYPED_EVENT, type, data, size);
}
