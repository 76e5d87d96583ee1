#include "producer/arch/prologue.h"

#include <string.h>

/*
 * The instructions with which compilers make a large frame. Each is followed by 32 bits of size.
 * With stack probes they first put the frame's end in r11, and then go there a page at a time.
 */
static const struct {
    uint8_t bytes[4];
    uint8_t size;
    int8_t sign;
} ALLOCATIONS[] = {
    {{0x48, 0x81, 0xec}, 3, 1},        /* sub $N, %rsp */
    {{0x49, 0x81, 0xeb}, 3, 1},        /* sub $N, %r11 */
    {{0x4c, 0x8d, 0x9c, 0x24}, 4, -1}, /* lea -N(%rsp), %r11 */
};

size_t prologue_frame_bytes(const uint8_t *code)
{
    size_t frame_bytes = 0;
    for (const uint8_t *at = code; at + sizeof(uint64_t) <= code + PROLOGUE_BYTES; at++) {
        for (size_t i = 0; i < sizeof ALLOCATIONS / sizeof *ALLOCATIONS; i++) {
            int32_t operand;
            if (memcmp(at, ALLOCATIONS[i].bytes, ALLOCATIONS[i].size) != 0)
                continue;
            memcpy(&operand, at + ALLOCATIONS[i].size, sizeof operand);
            int64_t taken_bytes = (int64_t)operand * ALLOCATIONS[i].sign;
            frame_bytes += taken_bytes > 0 ? (size_t)taken_bytes : 0;
        }
    }
    return frame_bytes;
}
