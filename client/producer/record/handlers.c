#include "producer/record/handlers.h"
#include "producer/base/own_code.h"

#include "producer/arch/trampolines.h"
#include "producer/record/threads.h"
#include "proto/ingest/capture.h"
#include "xrayd/producer.h"

#define CHECK_OFFSET(name, type, member)                                                           \
    _Static_assert((name) == offsetof(struct type, member), #name)
CHECK_OFFSET(OFFSET_TRACING_BINDINGS, tracing, bindings);
CHECK_OFFSET(OFFSET_TRACING_BINDING_MASK, tracing, binding_mask);
CHECK_OFFSET(OFFSET_TRACING_PAUSE_TICKS, tracing, pause_ticks);
CHECK_OFFSET(OFFSET_BINDING_KEY, binding, key);
CHECK_OFFSET(OFFSET_BINDING_BUSY, binding, busy);
CHECK_OFFSET(OFFSET_BINDING_RECORDER, binding, recorder);
CHECK_OFFSET(OFFSET_BINDING_HAS_DEFERRED, binding, has_deferred);
CHECK_OFFSET(OFFSET_LIMIT, recorder, limit);
CHECK_OFFSET(OFFSET_BASE, recorder, base);
CHECK_OFFSET(OFFSET_TICKS, recorder, ticks);
CHECK_OFFSET(OFFSET_DUE_TICKS, recorder, waiting.due_ticks);
CHECK_OFFSET(OFFSET_TOP, recorder, frames.now.top);
CHECK_OFFSET(OFFSET_LAST, recorder, frames.now.last);
CHECK_OFFSET(OFFSET_FLOOR, recorder, frames.now.floor);
CHECK_OFFSET(OFFSET_REACH, recorder, frames.now.reach);
CHECK_OFFSET(OFFSET_STACK_KIND, recorder, frames.now.kind);
CHECK_OFFSET(OFFSET_TAIL_END, recorder, tail_end);
CHECK_OFFSET(OFFSET_TAIL_FINGERPRINT, recorder, tail_fingerprint);
CHECK_OFFSET(OFFSET_HEAD, recorder, ring.head);
CHECK_OFFSET(OFFSET_SHARED, recorder, ring.shared);
CHECK_OFFSET(OFFSET_SHARED_HEAD, ring_slot, head);
CHECK_OFFSET(OFFSET_FRAME_PLACE, call_frame, place);
CHECK_OFFSET(OFFSET_FRAME_RETURN_ADDRESS, call_frame, return_address);
CHECK_OFFSET(OFFSET_FRAME_SLED, call_frame, sled);
CHECK_OFFSET(OFFSET_FRAME_TAG, call_frame, tag);
_Static_assert(FRAME_BYTES == sizeof(struct call_frame) &&
                   1 << BINDING_SHIFT == sizeof(struct binding),
               "sizes in offsets.h");

static __attribute__((noinline)) void function_capture(struct request *request, uintptr_t top)
{
    struct capture_registers registers;
    trampoline_saved_registers(top, &registers, request->place);
    request->tag = sled_tag_unmarked(request->tag);
    request->registers = &registers;
    thread_record(request, request->place);
    request->registers = NULL;
}

void handler_function(const uint8_t *sled, uintptr_t place, uint64_t argument, enum sled_kind kind,
                      uint64_t fingerprint, uintptr_t top)
{
    struct request request = {kind,
                              sled ? sled_tag(sled, kind) : 0,
                              place,
                              sled,
                              .argument = argument,
                              .fingerprint = fingerprint};
    if (sled_tag_is_plain(request.tag))
        thread_record(sled ? &request : NULL, place);
    else if (sled_tag_is_marked(request.tag))
        function_capture(&request, top);
}

void handler_unwinding(const void *argument, uintptr_t place, enum unwinding kind)
{
    struct request request = {.place = place,
                              .sighting = kind == UNWINDING_THROW   ? SIGHTING_OPEN
                                          : kind == UNWINDING_CATCH ? SIGHTING_CAUGHT
                                                                    : SIGHTING_JUMPED};
    if (kind == UNWINDING_JUMP)
        request.place = jump_stack_pointer(argument) - sizeof place;
    if (bindings_find(machine_thread_pointer()))
        thread_record(&request, place);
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
    struct binding *binding = bindings_find(key);
    bool written = false;
    if (binding && binding_try_enter(binding, key, place)) {
        written = recorder_try_event(binding->recorder, now, &request);
        binding_leave(binding);
    }
    if (!written || atomic_load_explicit(&binding->has_deferred, memory_order_relaxed))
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

ALWAYS_RUNNABLE void xrayd_event(const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.arena, memory_order_relaxed))
        event_record(OWN_PLACE(), SLED_CUSTOM_EVENT, 0, data, size);
}

ALWAYS_RUNNABLE void xrayd_typed_event(uint16_t type, const void *data, size_t size)
{
    if (atomic_load_explicit(&tracing.arena, memory_order_relaxed))
        event_record(OWN_PLACE(), SLED_TYPED_EVENT, type, data, size);
}
