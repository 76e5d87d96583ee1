#include "patch/calibration.h"

#include <cpuid.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "proto/base/elf_view.h"
#include "record/handlers.h"
#include "record/slots.h"

enum {
    CPUID_POWER_MANAGEMENT = 0x80000007,
    CPUID_INVARIANT_TSC = 1 << 8,
    COST_ROUNDS = 8,
    COST_CALLS = 200,
    /* The sender's share: the kernel copies a record's 8 bytes at some 4 GB/s. */
    COST_SENDING_PS = 2000,
};

/* Runs as a patched function with an empty body would. Returns the address of its return slot. */
uintptr_t sled_imitation(const void *first_trampoline, const void *exit_trampoline);
__asm__(".pushsection .text\n"
        ".type sled_imitation, @function\n"
        "sled_imitation:\n"
        "    mov $1, %r10d\n"
        "    call *%rdi\n"
        "    mov %rsp, %rax\n"
        "    mov $1, %r10d\n"
        "    jmp *%rsi\n"
        ".size sled_imitation, . - sled_imitation\n"
        ".popsection\n");

/* Each thread has its own, in case the program has patched itself and runs the probe too. */
static _Thread_local uintptr_t probed_frames[SLED_FUNCTION_KINDS];

void calibration_choose_clock(bool monotonic)
{
    unsigned eax;
    unsigned ebx;
    unsigned ecx;
    unsigned edx = 0;
    __get_cpuid(CPUID_POWER_MANAGEMENT, &eax, &ebx, &ecx, &edx);
    clock_source.monotonic = monotonic || !(edx & CPUID_INVARIANT_TSC);
}

static void *vdso_function(const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct elf_view view;
    Elf64_Sym symbol;
    if (!header ||
        !elf_view_init(&view, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) ||
        !elf_view_symbol(&view, ".dynsym", name, &symbol) || symbol.st_value >= view.size_bytes)
        return NULL;
    return (char *)header + symbol.st_value;
}

void calibration_find_vdso(void)
{
    clock_source.vdso_clock_gettime = vdso_function("__vdso_clock_gettime");
    clock_source.vdso_getcpu = vdso_function("__vdso_getcpu");
}

static void coroutine_never_run(void)
{
}

void calibration_survey_stacks(void)
{
    stack_layout_survey();

    uintptr_t stack[64];
    ucontext_t context;
    if (getcontext(&context) != 0)
        return;
    context.uc_link = NULL;
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, coroutine_never_run, 0);
    stack_layout.context_mark_inverted = ~*(uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
}

static void probe_function(int32_t id, int kind)
{
    (void)id;
    probed_frames[kind] = (uintptr_t)__builtin_dwarf_cfa();
}

static void probe_argument(int32_t id, int kind, uint64_t argument)
{
    (void)id;
    (void)argument;
    probed_frames[kind] = (uintptr_t)__builtin_dwarf_cfa();
}

static void trampoline_measure(const struct trampolines *trampolines, const void *first,
                               enum sled_kind kind)
{
    uintptr_t slot = sled_imitation(first, trampolines->exit);
    handler_slot_offsets[kind] = slot - probed_frames[kind];
    handler_slot_offsets[SLED_EXIT] = slot - probed_frames[SLED_EXIT];
}

const char *calibration_install_handlers(const struct runtime *runtime)
{
    if (runtime->problem)
        return runtime->problem;
    const struct trampolines *trampolines = &runtime->executable.trampolines;
    if (!trampolines->enter || !trampolines->exit || !trampolines->tail_exit ||
        !trampolines->enter_arg || !runtime->set_argument_handler)
        return "the linker dropped parts of the XRay runtime: link with xrayd-producer";
    if (!runtime->set_handler(probe_function) || !runtime->set_argument_handler(probe_argument))
        return "the XRay runtime has not been initialised";

    trampoline_measure(trampolines, trampolines->enter, SLED_ENTER);
    trampoline_measure(trampolines, trampolines->tail_exit, SLED_TAIL_EXIT);
    trampoline_measure(trampolines, trampolines->enter_arg, SLED_ENTER_ARG);

    runtime->set_handler(handler_function);
    runtime->set_argument_handler(handler_argument);
    if (runtime->set_custom_event_handler)
        runtime->set_custom_event_handler(handler_custom_event);
    if (runtime->set_typed_event_handler)
        runtime->set_typed_event_handler(handler_typed_event);
    return NULL;
}

bool calibration_handlers_are_replaced(const struct runtime *runtime)
{
    return runtime->handler && atomic_load(runtime->handler) != handler_function;
}

/* The best round, since the others had page faults or lost the CPU. */
static uint64_t calls_time_ns(const struct trampolines *trampolines)
{
    uint64_t best_ns = UINT32_MAX;
    for (int round = 0; round < COST_ROUNDS; round++) {
        uint64_t start_ns = clock_monotonic_ns();
        for (int call = 0; call < COST_CALLS; call++)
            sled_imitation(trampolines->enter, trampolines->exit);
        uint64_t took_ns = clock_monotonic_ns() - start_ns;
        best_ns = took_ns < best_ns ? took_ns : best_ns;
    }
    return best_ns;
}

uint32_t calibration_record_cost_ps(const struct trampolines *trampolines)
{
    struct recorder *recorder = kernel_allocate(sizeof *recorder);
    if (!recorder)
        return 0;
    uint64_t cost_ps = 0;
    if (ring_map(&recorder->ring, RING_SLOTS)) {
        recorder_adopt(recorder);
        slots_current = recorder;
        uint64_t took_ns = calls_time_ns(trampolines);
        slots_current = NULL;
        cost_ps = took_ns * 1000 / COST_CALLS / 2 + COST_SENDING_PS;
        kernel_unmap(recorder->ring.bytes, RING_BYTES);
    }
    kernel_unmap(recorder, sizeof *recorder);
    return (uint32_t)cost_ps;
}
