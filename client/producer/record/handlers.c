#include "record/handlers.h"

#include "record/slots.h"
#include "xrayd/producer.h"

uintptr_t handler_slot_offsets[SLED_FUNCTION_KINDS];

static struct recorder *recorder_of_thread(void)
{
    return slots_current ? slots_current : slots_claim();
}

static __attribute__((noinline)) void function_slowly(uint32_t id, uintptr_t slot,
                                                      uint64_t argument, enum sled_kind kind)
{
    struct recorder *recorder = recorder_of_thread();
    if (recorder)
        recorder_function(recorder, id, kind, slot, argument);
}

static inline __attribute__((always_inline)) void function_record(uint32_t id, enum sled_kind kind,
                                                                  uintptr_t slot, uint64_t argument)
{
    /* Read first, so that a signal handler which interrupts the record has later times. */
    uint64_t now = clock_tsc();
    struct recorder *recorder = slots_current;
    if (__builtin_expect(!recorder, false) || !recorder_try_enter(recorder, slot)) {
        function_slowly(id, slot, argument, kind);
        return;
    }
    bool written = recorder_try_function(recorder, now, id, kind, slot, argument);
    recorder_leave(recorder);
    if (!written)
        function_slowly(id, slot, argument, kind);
    else if (__builtin_expect(!deferred_is_empty(&recorder->deferred), false))
        recorder_catch_up(recorder, slot);
}

void handler_enter(uint32_t id, uintptr_t slot)
{
    function_record(id, SLED_ENTER, slot, 0);
}

void handler_exit(uint32_t id, uintptr_t slot)
{
    function_record(id, SLED_EXIT, slot, 0);
}

void handler_tail_exit(uint32_t id, uintptr_t slot)
{
    function_record(id, SLED_TAIL_EXIT, slot, 0);
}

void handler_enter_arg(uint32_t id, uintptr_t slot, uint64_t argument)
{
    function_record(id, SLED_ENTER_ARG, slot, argument);
}

void handler_function(int32_t id, int kind)
{
    uintptr_t frame = (uintptr_t)__builtin_dwarf_cfa();
    if (kind == SLED_EXIT)
        handler_exit((uint32_t)id, frame + handler_slot_offsets[SLED_EXIT]);
    else if (kind == SLED_TAIL_EXIT)
        handler_tail_exit((uint32_t)id, frame + handler_slot_offsets[SLED_TAIL_EXIT]);
    else
        handler_enter((uint32_t)id, frame + handler_slot_offsets[SLED_ENTER]);
}

void handler_argument(int32_t id, int kind, uint64_t argument)
{
    (void)kind;
    uintptr_t frame = (uintptr_t)__builtin_dwarf_cfa();
    handler_enter_arg((uint32_t)id, frame + handler_slot_offsets[SLED_ENTER_ARG], argument);
}

/* Where the function that uses this has its return address. */
#define OWN_SLOT() ((uintptr_t)__builtin_dwarf_cfa() - sizeof(uintptr_t))

/* An event sled may leave the stack misaligned. */
static __attribute__((noinline, force_align_arg_pointer)) void
event_record(uintptr_t slot, enum sled_kind kind, uint16_t type, const void *data,
             size_t size_bytes)
{
    struct recorder *recorder = recorder_of_thread();
    if (recorder)
        recorder_event(recorder, slot, kind, type, data, size_bytes);
}

void handler_custom_event(void *data, size_t size_bytes)
{
    event_record(OWN_SLOT(), SLED_CUSTOM_EVENT, 0, data, size_bytes);
}

/* clang 14 leaves garbage above the type's 16 bits. */
void handler_typed_event(size_t type, const void *data, size_t size_bytes)
{
    event_record(OWN_SLOT(), SLED_TYPED_EVENT, (uint16_t)type, data, size_bytes);
}

void xrayd_event(const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.epoch, memory_order_relaxed) != 0)
        event_record(OWN_SLOT(), SLED_CUSTOM_EVENT, 0, data, size);
}

void xrayd_typed_event(uint16_t type, const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.epoch, memory_order_relaxed) != 0)
        event_record(OWN_SLOT(), SLED_TYPED_EVENT, type, data, size);
}
