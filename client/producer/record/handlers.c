#include "record/handlers.h"

#include "record/slots.h"
#include "xrayd/producer.h"

uintptr_t handler_slot_offsets[SLED_FUNCTION_KINDS];

static struct recorder *recorder_of_thread(void)
{
    return slots_current ? slots_current : slots_claim();
}

static __attribute__((noinline)) void function_slowly(uint32_t id, enum sled_kind kind,
                                                      uintptr_t frame, uint64_t argument)
{
    struct recorder *recorder = recorder_of_thread();
    if (recorder)
        recorder_function(recorder, frame, id, kind, frame + handler_slot_offsets[kind], argument);
}

static inline __attribute__((always_inline)) void
function_record(uint32_t id, enum sled_kind kind, uintptr_t frame, uint64_t argument)
{
    /* Read first, so that a signal handler which interrupts the record has later times. */
    uint64_t now = clock_tsc();
    struct recorder *recorder = slots_current;
    if (__builtin_expect(!recorder, false) || !recorder_try_enter(recorder, frame)) {
        function_slowly(id, kind, frame, argument);
        return;
    }
    uintptr_t slot = frame + handler_slot_offsets[kind];
    bool written = recorder_try_function(recorder, now, id, kind, slot, argument);
    recorder_leave(recorder);
    if (!written)
        function_slowly(id, kind, frame, argument);
    else if (__builtin_expect(!deferred_is_empty(&recorder->deferred), false))
        recorder_catch_up(recorder, frame);
}

void handler_function(int32_t id, int kind)
{
    uintptr_t frame = (uintptr_t)__builtin_dwarf_cfa();
    if (kind == SLED_EXIT)
        function_record((uint32_t)id, SLED_EXIT, frame, 0);
    else if (kind == SLED_TAIL_EXIT)
        function_record((uint32_t)id, SLED_TAIL_EXIT, frame, 0);
    else
        function_record((uint32_t)id, SLED_ENTER, frame, 0);
}

void handler_argument(int32_t id, int kind, uint64_t argument)
{
    (void)kind;
    function_record((uint32_t)id, SLED_ENTER_ARG, (uintptr_t)__builtin_dwarf_cfa(), argument);
}

/* An event sled may leave the stack misaligned. */
static __attribute__((noinline, force_align_arg_pointer)) void
event_record(enum sled_kind kind, uint16_t type, const void *data, size_t size_bytes)
{
    struct recorder *recorder = recorder_of_thread();
    if (recorder)
        recorder_event(recorder, (uintptr_t)__builtin_frame_address(0), kind, type, data,
                       size_bytes);
}

void handler_custom_event(void *data, size_t size_bytes)
{
    event_record(SLED_CUSTOM_EVENT, 0, data, size_bytes);
}

/* clang 14 leaves garbage above the type's 16 bits. */
void handler_typed_event(size_t type, const void *data, size_t size_bytes)
{
    event_record(SLED_TYPED_EVENT, (uint16_t)type, data, size_bytes);
}

void xrayd_event(const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.epoch, memory_order_relaxed) != 0)
        event_record(SLED_CUSTOM_EVENT, 0, data, size);
}

void xrayd_typed_event(uint16_t type, const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.epoch, memory_order_relaxed) != 0)
        event_record(SLED_TYPED_EVENT, type, data, size);
}
