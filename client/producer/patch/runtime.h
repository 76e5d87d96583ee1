/*
 * The parts of the program's XRay runtime that the library uses. The archive finds them through
 * the linker (runtime_linked.c), the preloaded library in the symbol table (runtime_preloaded.c).
 */
#pragma once

#include "patch/sleds.h"

/* An entry of the runtime's table of objects, from clang 20 on. Entry 0 is the executable. */
struct runtime_object {
    const struct sled *sleds;
    size_t sled_count;
    const void *function_index;
    size_t function_count;
    struct trampolines trampolines;
    bool from_library;
    bool loaded;
};

enum { RUNTIME_OBJECTS_MAX = 256 };

struct runtime {
    const char *problem; /* Why the program cannot be patched, or NULL. */
    struct sled_map executable;

    int (*set_handler)(void (*handler)(int32_t, int));
    int (*set_argument_handler)(void (*handler)(int32_t, int, uint64_t));
    int (*set_custom_event_handler)(void (*handler)(void *, size_t));
    int (*set_typed_event_handler)(void (*handler)(size_t, const void *, size_t));
    void (*const _Atomic *handler)(int32_t, int); /* Where set_handler() keeps it. */

    /* NULL before clang 20. */
    int32_t (*register_library)(const void *sleds, const void *sleds_end, const void *index,
                                const void *index_end, struct trampolines trampolines);
    bool (*deregister_library)(int32_t object);
    struct runtime_object *const *objects;
    const _Atomic uint32_t *object_count;
};

/* Each member that is found by name: X(member, symbol). */
#define RUNTIME_SYMBOLS(X)                                                                         \
    X(set_handler, __xray_set_handler)                                                             \
    X(set_argument_handler, __xray_set_handler_arg1)                                               \
    X(set_custom_event_handler, __xray_set_customevent_handler)                                    \
    X(set_typed_event_handler, __xray_set_typedevent_handler)                                      \
    X(handler, _ZN6__xray19XRayPatchedFunctionE)                                                   \
    X(executable.trampolines.enter, __xray_FunctionEntry)                                          \
    X(executable.trampolines.exit, __xray_FunctionExit)                                            \
    X(executable.trampolines.tail_exit, __xray_FunctionTailExit)                                   \
    X(executable.trampolines.enter_arg, __xray_ArgLoggerEntry)                                     \
    X(register_library, __xray_register_dso)                                                       \
    X(deregister_library, __xray_deregister_dso)                                                   \
    X(objects, XRayInstrMaps)                                                                      \
    X(object_count, XRayNumObjects)

/* Fills in what there is. False if this copy of the library should leave the process alone. */
bool runtime_find(struct runtime *runtime);
