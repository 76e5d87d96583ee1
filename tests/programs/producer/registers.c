/* Whatever a sled might change: each register, the flags, and the memory below the stack pointer.
 */
#include <stdint.h>

#include "../modes.h"

enum { CALLS = 3000, REGISTERS = 15, ARITHMETIC_FLAGS = 0x8d5 };

/* All the general registers but rsp, then the flags. */
struct state {
    uint64_t registers[REGISTERS];
    uint64_t flags;
};

/* Loads the state, calls the function, and stores the state again. */
void call_with(struct state *state, void (*function)(void));

/* Functions that are nothing but sleds, written out so that no compiler can differ. */
void returns(void), logs_argument(void), calls_in_tail(void), may_call_in_tail(void);
void logs_events(void);
extern uint64_t red_zone_seen;

__asm__(
    ".macro sled function, kind, bytes:vararg\n"
    "    .p2align 1\n"
    "1:  .byte \\bytes\n"
    "    .pushsection xray_instr_map, \"a\", @progbits\n"
    "    .quad 1b - ., \\function - .\n"
    "    .byte \\kind, 1, 2\n"
    "    .zero 13\n"
    "    .popsection\n"
    ".endm\n"
    ".macro skipped function, kind\n"
    "    sled \\function, \\kind, 0xeb, 9, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0\n"
    ".endm\n"
    ".macro start function, kind=0\n"
    "    .p2align 4\n"
    "    .type \\function, @function\n"
    "\\function: skipped \\function, \\kind\n"
    ".endm\n"
    ".macro finish function\n"
    "    sled \\function, 1, 0xc3, 0x2e, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0\n"
    "    .size \\function, . - \\function\n"
    ".endm\n"
    ".macro check_red_zone\n"
    "    xchg %rax, -8(%rsp)\n"
    "    mov %rax, red_zone_seen(%rip)\n"
    "    xchg %rax, -8(%rsp)\n"
    ".endm\n"
    ".local red_zone_seen\n"
    ".comm red_zone_seen, 8\n"
    ".text\n"

    "start returns\n"
    "finish returns\n"

    "start logs_argument, 3\n"
    "finish logs_argument\n"

    "start calls_in_tail\n"
    "    skipped calls_in_tail, 2\n"
    "    jmp returns\n"
    ".size calls_in_tail, . - calls_in_tail\n"

    /* As clang 14 compiles `if (x) g();` with -Os. */
    "start may_call_in_tail\n"
    "    mov %rbx, -8(%rsp)\n"
    "    skipped may_call_in_tail, 2\n"
    "    jc returns\n"
    "    check_red_zone\n"
    "finish may_call_in_tail\n"

    "start logs_events\n"
    "    mov %rbx, -8(%rsp)\n"
    /* Each saves its argument registers, gives the event a size of 0, and calls. */
    "    sled logs_events, 4, 0xeb, 15, 0x57, 0x56, 0x90, 0xbe, 0, 0, 0, 0, "
    "0xe8, 0, 0, 0, 0, 0x5e, 0x5f\n"
    "    sled logs_events, 5, 0xeb, 20, 0x57, 0x56, 0x52, 0x90, 0x90, 0x90, 0x90, "
    "0xba, 0, 0, 0, 0, 0xe8, 0, 0, 0, 0, 0x5a, 0x5e, 0x5f\n"
    "    check_red_zone\n"
    "finish logs_events\n"

    "call_with:\n"
    "    .irp register, rbx, rbp, r12, r13, r14, r15, rdi, rsi, rsi\n"
    "        push %\\register\n"
    "    .endr\n"
    "    pushq 120(%rdi)\n"
    "    popfq\n"
    "    .set offset, 0\n"
    "    .irp register, rbx, rax, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi\n"
    "        mov offset(%rdi), %\\register\n"
    "        .set offset, offset + 8\n"
    "    .endr\n"
    "    call *(%rsp)\n"
    "    xchg %rdi, 16(%rsp)\n"
    "    .set offset, 0\n"
    "    .irp register, rbx, rax, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "        mov %\\register, offset(%rdi)\n"
    "        .set offset, offset + 8\n"
    "    .endr\n"
    "    pushfq\n"
    "    popq 120(%rdi)\n"
    "    add $16, %rsp\n"
    "    popq 112(%rdi)\n"
    "    .irp register, r15, r14, r13, r12, rbp, rbx\n"
    "        pop %\\register\n"
    "    .endr\n"
    "    ret\n");

UNTRACED static void check(void (*function)(void), uint64_t seed)
{
    struct state before = {.flags = (seed * 0x9e3779b97f4a7c15 >> 40) & ARITHMETIC_FLAGS};
    /* Every other call has the carry flag, and so makes the conditional tail call. */
    before.flags = (before.flags & ~UINT64_C(1)) | (seed & 1);
    for (int i = 0; i < REGISTERS; i++)
        before.registers[i] = (seed + 1) * (i + 1) * 0x2545f4914f6cdd1d;
    struct state after = before;
    red_zone_seen = before.registers[0];
    call_with(&after, function);
    after.flags &= ARITHMETIC_FLAGS;
    REQUIRE(memcmp(&before, &after, sizeof before) == 0);
    REQUIRE(red_zone_seen == before.registers[0]);
}

UNTRACED int main(void)
{
    for (uint64_t seed = 0; seed < CALLS; seed++) {
        check(returns, seed);
        check(logs_argument, seed);
        check(calls_in_tail, seed);
        check(may_call_in_tail, seed);
        check(logs_events, seed);
    }
    return 0;
}
