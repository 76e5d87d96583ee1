#include "producer/arch/hook_code.h"

#include <linux/prctl.h>
#include <string.h>
#include <sys/syscall.h>

enum { CODE_RETURN = 0xc3, CODE_LOAD_EAX = 0xb8, SYSCALL_BYTES = 2 };

/* From hook_stub.S. The stub begins with the instruction that was replaced, and ends with these. */
extern const uint8_t hook_stub[], hook_stub_targets[];
void trampoline_system_call(void);
void trampoline_cloned(void);

struct stub_targets {
    void (*before)(void);
    void (*after)(void);
    const uint8_t *call;
    const uint8_t *past_call;
};

uint8_t *empty_function_return(uint8_t *function)
{
    static const uint8_t end_branch[] = {0xf3, 0x0f, 0x1e, 0xfa};
    uint8_t *code = function;
    if (memcmp(code, end_branch, sizeof end_branch) == 0)
        code += sizeof end_branch;
    bool is_padded = code[1] == 0x66 || code[1] == 0x90 || code[1] == 0xcc;
    return (uintptr_t)function % 16 == 0 && code[0] == CODE_RETURN && is_padded ? code : NULL;
}

uint8_t *system_call_site_find(uint8_t *code, const uint8_t *end, long *number)
{
    static const uint8_t load_sixth_argument[HOOK_BYTES] = {0x4c, 0x8b, 0x4c, 0x24, 0x08};
    for (; code + HOOK_BYTES + SYSCALL_BYTES <= end; code++) {
        if (code[HOOK_BYTES + 1] != 0x05 || code[HOOK_BYTES] != 0x0f)
            continue;
        if (code[0] == CODE_LOAD_EAX && code[3] == 0 && code[4] == 0)
            *number = code[2] << 8 | code[1];
        else if (memcmp(code, load_sixth_argument, HOOK_BYTES) == 0)
            *number = SYSTEM_CALL_ANY;
        else
            continue;
        return code;
    }
    return NULL;
}

static bool code_loads(const uint8_t *code, const uint8_t *end, uint8_t opcode, uint32_t number)
{
    for (; code + HOOK_BYTES <= end; code++)
        if (code[0] == opcode && memcmp(code + 1, &number, sizeof number) == 0)
            return true;
    return false;
}

bool code_adds_filter(const uint8_t *code, const uint8_t *end, bool may_look_back)
{
    enum { NEAR_BYTES = 96, CODE_LOAD_EDI = 0xbf };
    for (const uint8_t *at = may_look_back ? code : code + 1; at < end; at++) {
        if (at[0] != 0x05 || at[-1] != 0x0f)
            continue;
        const uint8_t *near = may_look_back || at - code > NEAR_BYTES ? at - NEAR_BYTES : code;
        if (code_loads(near, at, CODE_LOAD_EAX, SYS_seccomp) ||
            (code_loads(near, at, CODE_LOAD_EAX, SYS_prctl) &&
             code_loads(near, at, CODE_LOAD_EDI, PR_SET_SECCOMP)))
            return true;
    }
    return false;
}

void system_call_stub_write(uint8_t *stub, const uint8_t *site)
{
    size_t code_bytes = (uintptr_t)hook_stub_targets - (uintptr_t)hook_stub;
    struct stub_targets targets = {trampoline_system_call, trampoline_cloned, site + HOOK_BYTES,
                                   site + HOOK_BYTES + SYSCALL_BYTES};
    memcpy(stub, hook_stub, code_bytes);
    memcpy(stub, site, HOOK_BYTES);
    memcpy(stub + code_bytes, &targets, sizeof targets);
}
