/*
 * Events for programs that xrayd traces. Linking the library is enough to trace function calls;
 * this header is needed only to log events. See xrayd-producer(3).
 */
#ifndef XRAYD_PRODUCER_H
#define XRAYD_PRODUCER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

/* In a tail call the event would come after the caller's exit, and not belong to it. */
#if defined(__clang__)
#define XRAYD_NOT_TAIL_CALLED __attribute__((__not_tail_called__))
#else
#define XRAYD_NOT_TAIL_CALLED
#endif

/* Marks a function that is to have no sleds. */
#if defined(__clang__)
#define XRAYD_NOT_TRACED __attribute__((__xray_never_instrument__))
#elif defined(__GNUC__)
#define XRAYD_NOT_TRACED __attribute__((__no_instrument_function__))
#else
#define XRAYD_NOT_TRACED
#endif

/* A larger event is dropped, and counted as lost. */
#define XRAYD_EVENT_MAX_BYTES 1048576
#define XRAYD_EVENT_NAME_MAX_BYTES 127

enum xrayd_encoding {
    XRAYD_ENCODING_BYTES,
    XRAYD_ENCODING_TEXT,
    XRAYD_ENCODING_JSON,
    XRAYD_ENCODING_MSGPACK
};

/*
 * Copy `size` bytes into the calling thread's trace, if anyone subscribes.
 * They leave errno alone, and are safe in signal handlers.
 */
XRAYD_NOT_TAIL_CALLED void xrayd_event(const void *data, size_t size);
XRAYD_NOT_TAIL_CALLED void xrayd_typed_event(uint16_t type, const void *data, size_t size);
#undef XRAYD_NOT_TAIL_CALLED

/* gcc has no such attribute. For it, each call is followed by a statement that it cannot remove. */
#if defined(__GNUC__) && !defined(__clang__)
#define XRAYD_INLINE                                                                               \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__))
void xrayd_event_(const void *, size_t) __asm__("xrayd_event");
void xrayd_typed_event_(uint16_t, const void *, size_t) __asm__("xrayd_typed_event");

XRAYD_INLINE void xrayd_event(const void *xrayd_data, size_t xrayd_size)
{
    xrayd_event_(xrayd_data, xrayd_size);
    __asm__ __volatile__("");
}

XRAYD_INLINE void xrayd_typed_event(uint16_t xrayd_type, const void *xrayd_data, size_t xrayd_size)
{
    xrayd_typed_event_(xrayd_type, xrayd_data, xrayd_size);
    __asm__ __volatile__("");
}
#undef XRAYD_INLINE
#endif

/*
 * Gives a typed event a name, which is copied, and says how subscribers should decode its payload.
 * Call it once, at any time before the first such event. Not for signal handlers.
 *
 * Returns 0, or one of these, and leaves errno alone:
 *   EINVAL  the name is missing, empty or too long, or the encoding is unknown
 *   EEXIST  the type already has a different description
 *   ENOSPC  1,024 types are already described
 */
int xrayd_describe_event(uint16_t type, const char *name, enum xrayd_encoding encoding);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
