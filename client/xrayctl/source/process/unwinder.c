#include "xrayctl/source/process/unwinder.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

enum { DEPTH_MAX = 100000 };

static pid_t next_thread(Dwfl *objects, void *self, void **thread)
{
    (void)objects, (void)self, (void)thread;
    return 0;
}

static bool get_thread(Dwfl *objects, pid_t tid, void *self, void **thread)
{
    (void)objects, (void)tid;
    *thread = self;
    return true;
}

static bool read_word(Dwfl *objects, Dwarf_Addr address, Dwarf_Word *word, void *self)
{
    (void)objects;
    const struct unwinder *unwinder = self;
    const struct thread_copy *copy = unwinder->copy;
    uint64_t offset = address - copy->address;
    if (offset >= copy->stack.size || copy->stack.size - offset < sizeof *word)
        return copy->is_still && target_read(unwinder->target, address, word, sizeof *word);
    memcpy(word, copy->stack.data + offset, sizeof *word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *self)
{
    const struct thread_copy *copy = ((const struct unwinder *)self)->copy;
    for (int i = 0; i < REGISTER_COUNT; i++)
        if (copy->known & (1U << i))
            dwfl_thread_state_registers(thread, i, 1, &copy->registers[i]);
    return true;
}

bool unwinder_open(struct unwinder *unwinder, struct target *target)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = next_thread,
                                                    .get_thread = get_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = set_registers};
    *unwinder = (struct unwinder){.target = target, .objects = objects_open(target, true)};
    if (target->mappings[target->mapping_count - 1].end <= UINT64_C(1) << 32)
        target_fail(target,
                    "it is a 32-bit program, and only those for " MACHINE_NAME " can be unwound");
    else if (!dwfl_attach_state(unwinder->objects, NULL, target->pid, &callbacks, unwinder))
        target_fail(target, "cannot read its executable: %s", dwfl_errmsg(-1));
    else
        return true;
    unwinder_close(unwinder);
    return false;
}

void unwinder_close(struct unwinder *unwinder)
{
    dwfl_end(unwinder->objects);
    buffer_release(&unwinder->addresses);
}

static int take_frame(Dwfl_Frame *frame, void *self)
{
    struct unwinder *unwinder = self;
    Dwarf_Addr pc = 0;
    bool is_exact = false;
    if (!dwfl_frame_pc(frame, &pc, &is_exact))
        return DWARF_CB_ABORT;
    /* Where there are no tables libdwfl follows rbp, which may hold anything. */
    if (!target_has_code_at(unwinder->target, pc))
        return DWARF_CB_ABORT;

    uint64_t address = is_exact ? pc : pc - 1;
    buffer_append(&unwinder->addresses, &address, sizeof address);
    buffer_check(&unwinder->addresses);
    dwfl_frame_reg(frame, REGISTER_SP, &unwinder->last_sp);
    return unwinder->addresses.size < DEPTH_MAX * sizeof address ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static uint64_t last_address(const struct unwinder *unwinder)
{
    const struct buffer *addresses = &unwinder->addresses;
    return addresses->size > 0 ? ((const uint64_t *)(addresses->data + addresses->size))[-1] : 0;
}

enum ending { ENDS_SHORT, ENDS_AT_THREAD_START, ENDS_AT_SIGNAL };

/* libdwfl ends alike where a register is unknown, and where the tables say that nobody called. */
static enum ending ending_at(Dwfl *objects, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(objects, address);
    Dwarf_Addr bias = 0;
    Dwarf_CFI *tables = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    Dwarf_Frame *rules = NULL;
    if (!tables || dwarf_cfi_addrframe(tables, address - bias, &rules) != 0)
        return ENDS_SHORT;
    Dwarf_Op room[3];
    Dwarf_Op *rule = NULL;
    size_t length = 0;
    bool is_signal = false;
    dwarf_frame_info(rules, NULL, NULL, &is_signal);
    bool is_undefined = dwarf_frame_register(rules, REGISTER_PC, room, &rule, &length) == 0 &&
                        length == 0 && rule == room;
    free(rules);
    if (is_signal)
        return ENDS_AT_SIGNAL;
    return is_undefined ? ENDS_AT_THREAD_START : ENDS_SHORT;
}

/* Adds to `addresses`. */
static enum ending unwind(struct unwinder *unwinder, const struct thread_copy *copy)
{
    unwinder->copy = copy;
    dwfl_getthread_frames(unwinder->objects, unwinder->target->pid, take_frame, unwinder);
    return ending_at(unwinder->objects, last_address(unwinder));
}

/* A call through a bad pointer faults before its callee can do anything, so the caller is known. */
static bool unwind_bad_call(struct unwinder *unwinder, struct thread_copy *copy)
{
    uint64_t *pc = &copy->registers[REGISTER_PC];
    if (target_has_code_at(unwinder->target, *pc))
        return false;
    buffer_append(&unwinder->addresses, pc, sizeof *pc);
    buffer_check(&unwinder->addresses);
    if (!machine_undo_call(unwinder->target, copy->registers))
        return false;
    --*pc; /* Into the call instruction. */
    return unwind(unwinder, copy) == ENDS_AT_THREAD_START;
}

bool unwinder_run(struct unwinder *unwinder, const struct thread_copy *copy)
{
    buffer_clear(&unwinder->addresses);
    enum ending ending = unwind(unwinder, copy);
    struct thread_copy faulted = *copy;
    if (unwinder->addresses.size == 0)
        return unwind_bad_call(unwinder, &faulted);
    if (ending != ENDS_AT_SIGNAL)
        return ending == ENDS_AT_THREAD_START;
    faulted.known = ~0U;
    return copy->is_still &&
           machine_read_signal_frame(unwinder->target, unwinder->last_sp, faulted.registers) &&
           unwind_bad_call(unwinder, &faulted);
}

bool unwinder_run_with_frame_pointer(struct unwinder *unwinder, const struct thread_copy *copy)
{
    uint64_t address = last_address(unwinder);
    Dwfl_Module *module = dwfl_addrmodule(unwinder->objects, address);
    GElf_Off offset = 0;
    GElf_Sym symbol;
    uint64_t frame_bytes = 0;
    if (!module || !dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) ||
        !machine_frame_bytes(unwinder->target, address - offset, &frame_bytes))
        return false;

    /* No function further in has saved it, or it would be known. So none has changed it. */
    struct thread_copy fuller = *copy;
    fuller.registers[REGISTER_BP] = unwinder->last_sp + frame_bytes;
    fuller.known |= 1U << REGISTER_BP;
    return unwinder_run(unwinder, &fuller) || unwinder_run(unwinder, copy);
}
