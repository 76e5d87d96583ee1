/* Hand-written functions that are hard to patch. main() calls those that can be called. */
#include <stdio.h>

#define BEGIN(name)                                                                                \
    ".p2align 4\n.globl " #name "\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " #name ", . - " #name "\n"
/* Live code, so that no padding is within reach of a short jump. */
#define FAR ".rept 140\npush %rax\npop %rax\n.endr\n"

/* clang-format off */
__asm__(".text\n"
    /* Each must be traced, and give its result. */
    BEGIN(keeps_red_zone) "movq $41, -8(%rsp)\n cmp $1, %edi\n jmp reads_red_zone\n" END(keeps_red_zone)
    BEGIN(reads_red_zone) "mov -8(%rsp), %rax\n adc $1, %rax\n ret\n" END(reads_red_zone)
    BEGIN(loops_to_start) "sub $1, %rdi\n jg loops_to_start\n mov $7, %eax\n ret\n" END(loops_to_start)
    BEGIN(calls_at_once) "push %rax\n call loops_to_start\n pop %rcx\n ret\n" END(calls_at_once)
    BEGIN(branches_away) "mov $5, %eax\n test %edi, %edi\n jnz calls_at_once\n ret\n" END(branches_away)

    /* Each must be refused. The first runs on through its padding, which is not dead. */
    BEGIN(runs_on) "mov $3, %edi\n" END(runs_on)
    BEGIN(is_run_into) "lea 1(%rdi), %eax\n ret\n" END(is_run_into)
    BEGIN(shares_first) "mov $1, %eax\n jmp 1f\n" END(shares_first)
    BEGIN(shares_second) "mov $2, %eax\n 1: add $1000, %eax\n ret\n" END(shares_second)
    BEGIN(holds_data) "lea 1f(%rip), %rax\n movzbl (%rax), %eax\n ret\n 1: .byte 0xc3, 0x90, 0x90, 0x90, 0x90\n" END(holds_data)
    BEGIN(jumps_into_instruction) "mov $1, %eax\n jmp 1f + 1\n 1: lock incl -8(%rsp)\n ret\n" END(jumps_into_instruction)
    BEGIN(computes_jump) "lea computes_jump(%rip), %rax\n add $13, %rax\n jmp *%rax\n mov $9, %eax\n ret\n" END(computes_jump)
    BEGIN(has_hidden_code) "mov $1, %eax\n ret\n mov $2, %eax\n ret\n" END(has_hidden_code)
    BEGIN(returns_elsewhere) "mov $1, %eax\n push %rdi\n .cfi_adjust_cfa_offset 8\n ret\n" END(returns_elsewhere)
    BEGIN(switches_stack) "mov $1, %eax\n mov %rdi, %rsp\n ret\n" END(switches_stack)
    BEGIN(starts_process) "mov $58, %eax\n syscall\n ret\n" END(starts_process)
    BEGIN(restarts) "mov $1, %eax\n ret\n .byte 0x0f, 0xb9, 0x3d\n .long 0x53053053\n" END(restarts)
    BEGIN(may_fault) "mov 0x1000(%rdi), %eax\n jmp *0x1000(%rsi)\n" END(may_fault)
    BEGIN(has_tight_exit) "mov $1, %eax\n" FAR "call is_run_into\n ret\n" ".cfi_endproc\n.cfi_startproc\n" FAR "ret\n" END(has_tight_exit)
    ".p2align 4\n");
/* clang-format on */

long keeps_red_zone(int), loops_to_start(long), calls_at_once(long), branches_away(long);
int runs_on(void), shares_first(void), shares_second(void), holds_data(void),
    jumps_into_instruction(void), computes_jump(void);

int main(void)
{
    printf("%ld %ld %ld %ld %ld\n", keeps_red_zone(0), keeps_red_zone(1), loops_to_start(5),
           branches_away(0), branches_away(3));
    printf("%d %d %d %d %d %d\n", runs_on(), shares_first(), shares_second(), holds_data(),
           jumps_into_instruction(), computes_jump());
    return 0;
}
