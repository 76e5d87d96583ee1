#include "xrayctl/source/process/stub.h"

#include <sys/ptrace.h>

#include "xrayctl/source/process/interruption.h"
#include "xrayctl/source/process/objects.h"

static uint64_t object_room(const struct target *target, const struct object_cursor *object)
{
    for (const Elf64_Phdr *at = object->segments; at < object->segments + object->segment_count;
         at++) {
        uint64_t end = object->bias + at->p_vaddr + at->p_memsz;
        uint64_t room = ((end - 1) | (PAGE_SIZE - 1)) + 1 - STUB_BYTES;
        /* The file's next segment may share the page, but it has a mapping of its own. */
        if (at->p_type == PT_LOAD && (at->p_flags & PF_X) && room >= end &&
            target_has_code_at(target, end - 1))
            return room;
    }
    return 0;
}

/* The loader, the C library and the executable are never unloaded. The first two have no sleds. */
uint64_t stub_find_room(const struct target *target)
{
    uint64_t fallback = 0;
    for (struct object_cursor object = {0}; objects_next(target, &object);) {
        bool is_best = object_holds(&object, target->loader) || mapping_is_libc(object.file);
        uint64_t room =
            is_best || object_holds(&object, target->headers) ? object_room(target, &object) : 0;
        if (room && is_best)
            return room;
        fallback = room ? room : fallback;
    }
    return fallback;
}

/* Some kernels refuse a write to code through /proc/PID/mem, and none refuses this. */
static bool code_write(pid_t tid, uint64_t address, const uint64_t *words)
{
    for (size_t i = 0; i < STUB_BYTES / sizeof *words; i++)
        if (ptrace(PTRACE_POKEDATA, tid, address + i * sizeof *words, words[i]) != 0)
            return false;
    return true;
}

bool stub_install(struct stub *stub, const struct tracee *tracee, uint64_t signal_mask)
{
    uint64_t frame[STUB_FRAME_WORDS];
    struct registers resumed = tracee->registers;
    interruption_rewind(&resumed);
    stub_frame_fill(frame, &resumed, signal_mask);
    stub->place =
        (struct stub_place){.code = stub_find_room(tracee->target),
                            .frame = registers_call(&resumed).sp - RED_ZONE_BYTES - sizeof frame};
    /* After an exec since the target was opened, reading and writing fail. */
    return stub->place.code &&
           target_write(tracee->target, stub->place.frame, frame, sizeof frame) &&
           target_read(tracee->target, stub->place.code, stub->displaced, STUB_BYTES) &&
           code_write(tracee->tid, stub->place.code, stub_code);
}

void stub_remove(const struct stub *stub, const struct tracee *tracee)
{
    if (registers_write(tracee->tid, &tracee->registers))
        code_write(tracee->tid, stub->place.code, stub->displaced);
}
