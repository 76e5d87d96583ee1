#include "xrayctl/source/process/unwinder.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

enum { DEPTH_MAX = 100000, PROLOGUE_BYTES = 64 };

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
        target_fail(target, "it is a 32-bit program, and only those for x86-64 can be unwound");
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
    const struct mapping *mapping = target_mapping(unwinder->target, pc);
    if (unwinder->addresses.size > 0 && !(mapping && mapping->is_code))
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

/* libdwfl ends alike where a register is unknown, and where the tables say that nobody called. */
static bool is_outermost(Dwfl *objects, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(objects, address);
    Dwarf_Addr bias = 0;
    Dwarf_CFI *tables = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    Dwarf_Frame *rules = NULL;
    if (!tables || dwarf_cfi_addrframe(tables, address - bias, &rules) != 0)
        return false;
    Dwarf_Op room[3];
    Dwarf_Op *rule = NULL;
    size_t length = 0;
    bool is_undefined = dwarf_frame_register(rules, REGISTER_PC, room, &rule, &length) == 0 &&
                        length == 0 && rule == room;
    free(rules);
    return is_undefined;
}

bool unwinder_run(struct unwinder *unwinder, const struct thread_copy *copy)
{
    unwinder->copy = copy;
    buffer_clear(&unwinder->addresses);
    dwfl_getthread_frames(unwinder->objects, unwinder->target->pid, take_frame, unwinder);
    return is_outermost(unwinder->objects, last_address(unwinder));
}

/* How far below its frame pointer a function puts the stack pointer, as `code` goes on to show. */
static uint64_t frame_bytes(const uint8_t *code, const uint8_t *end)
{
    uint64_t bytes = 0;
    for (; code + 7 <= end; code++) {
        uint32_t wide = 0;
        memcpy(&wide, code + 3, sizeof wide);
        if (memcmp(code, "\x48\x83\xec", 3) == 0) /* sub $N, %rsp */
            return bytes + code[3];
        if (memcmp(code, "\x48\x81\xec", 3) == 0)
            return bytes + wide;
        if ((code[0] & 0xf8) == 0x50) /* push */
            bytes += sizeof(uint64_t);
        else if (code[0] != 0x41) /* The prefix for r8 to r15. */
            break;
    }
    return bytes;
}

bool unwinder_run_with_frame_pointer(struct unwinder *unwinder, const struct thread_copy *copy)
{
    static const char opening[] = "\x55\x48\x89\xe5"; /* push %rbp; mov %rsp, %rbp */
    uint64_t address = last_address(unwinder);
    Dwfl_Module *module = dwfl_addrmodule(unwinder->objects, address);
    GElf_Off offset = 0;
    GElf_Sym symbol;
    uint8_t code[PROLOGUE_BYTES];
    if (!module || !dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) ||
        !target_read(unwinder->target, address - offset, code, sizeof code))
        return false;
    const uint8_t *found = memmem(code, sizeof code, opening, strlen(opening));
    if (!found)
        return false;

    /* No function further in has saved it, or it would be known. So none has changed it. */
    struct thread_copy fuller = *copy;
    fuller.registers[REGISTER_BP] =
        unwinder->last_sp + frame_bytes(found + strlen(opening), code + sizeof code);
    fuller.known |= 1U << REGISTER_BP;
    return unwinder_run(unwinder, &fuller) || unwinder_run(unwinder, copy);
}
