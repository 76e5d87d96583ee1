// Frames that end without returning, and frames that only seem to.
#include <csetjmp>
#include <csignal>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <xrayd/producer.h>

#include "../modes.h"

// It is also built without the library, to be preloaded.
#pragma weak xrayd_event

// The functions are external because clang mangles the names of static ones.
#pragma clang diagnostic ignored "-Wmissing-prototypes"
extern "C" {

enum { STACK_BYTES = 64 << 10 };

static jmp_buf target;
static volatile bool by_longjmp;

TRACED void leaf()
{
    WORK();
}

TRACED void thrower()
{
    if (by_longjmp)
        longjmp(target, 1); // NOLINT(cert-err52-cpp): it is what is being tested.
    throw 1;
}

// Its frame is too large for the frames around it to be neighbours.
TRACED void middle()
{
    char large[8192];
    USE(large);
    thrower();
    WORK();
}

UNTRACED void untraced_middle()
{
    char large[8192];
    USE(large);
    middle();
    WORK();
}

// It leaves the slots of deeper frames as they were.
UNTRACED void untraced_detour()
{
    char large[32768];
    USE(large);
    leaf();
    WORK();
}

UNTRACED void nothing()
{
    WORK();
}

TRACED void catcher(int rounds, void (*fail)(), void (*after)())
{
    for (volatile int i = 0; i < rounds; i = i + 1) {
        try {
            if (setjmp(target) == 0) // NOLINT(cert-err52-cpp)
                fail();
        } catch (int) {
        }
        after();
    }
    WORK();
}

UNTRACED void then_call()
{
    catcher(3, middle, leaf);
}

UNTRACED void then_return()
{
    catcher(3, middle, nothing);
}

UNTRACED void then_call_deeper()
{
    catcher(3, middle, untraced_detour);
}

UNTRACED void through_untraced()
{
    catcher(3, untraced_middle, leaf);
}

UNTRACED void complain()
{
    xrayd_event("caught", 6);
}

UNTRACED void then_log()
{
    catcher(3, middle, complain);
}

TRACED void ends_with_event()
{
    xrayd_event("last", 4);
}

UNTRACED void many_throws()
{
    catcher(100000, middle, leaf);
}

static ucontext_t scheduler;
static ucontext_t coroutines[2];
static int running;

TRACED void yield()
{
    leaf();
    swapcontext(&coroutines[running], &scheduler);
    leaf();
    WORK();
}

TRACED void coroutine()
{
    yield();
    yield();
    WORK();
}

TRACED void resume(int index)
{
    running = index;
    swapcontext(&scheduler, &coroutines[index]);
    leaf();
    WORK();
}

UNTRACED void coroutine_make(int index, void *stack, void (*run)())
{
    getcontext(&coroutines[index]);
    coroutines[index].uc_stack = {stack, 0, STACK_BYTES};
    coroutines[index].uc_link = &scheduler;
    makecontext(&coroutines[index], run, 0);
}

TRACED void schedule(char *stacks)
{
    coroutine_make(0, stacks, coroutine);
    coroutine_make(1, stacks + STACK_BYTES, coroutine);
    for (int turn = 0; turn < 6; turn++) {
        resume(turn % 2);
        leaf();
    }
    WORK();
}

TRACED void coroutines_on_stack()
{
    char stacks[2 * STACK_BYTES];
    schedule(stacks);
    WORK();
}

TRACED void coroutines_in_data()
{
    static char stacks[2 * STACK_BYTES];
    schedule(stacks);
    WORK();
}

// Those that are never resumed leave more frames than are watched.
UNTRACED void small_catcher();
UNTRACED void throw_among_coroutines()
{
    static char stacks[400][STACK_BYTES];
    for (char *stack : stacks) {
        coroutine_make(0, stack, stack == stacks[399] ? small_catcher : coroutine);
        resume(0);
    }
}

TRACED void coroutine_unmapped()
{
    void *stack =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    coroutine_make(0, stack, coroutine);
    resume(0);
    munmap(stack, STACK_BYTES);
    leaf();
    WORK();
}

UNTRACED void small_catcher()
{
    catcher(3, thrower, leaf);
}

UNTRACED void throw_in_coroutine()
{
    static char stack[STACK_BYTES];
    coroutine_make(0, stack, small_catcher);
    resume(0);
}

TRACED void on_signal(int)
{
    leaf();
    WORK();
}

TRACED void interrupted()
{
    raise(SIGUSR1);
    leaf();
    WORK();
}

TRACED void signals_on(char *memory)
{
    const int autodisarm = 1U << 31;
    struct sigaction action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    for (int round = 0; round < 2; round++) {
        stack_t stack = {memory, round * autodisarm, STACK_BYTES};
        REQUIRE(sigaltstack(&stack, nullptr) == 0);
        interrupted();
    }
}

TRACED void signal_stack_on_stack()
{
    char memory[STACK_BYTES];
    signals_on(memory);
    WORK();
}

TRACED void signal_stack_in_data()
{
    static char memory[STACK_BYTES];
    signals_on(memory);
    WORK();
}

static sigjmp_buf recovery;

TRACED void on_fault(int)
{
    siglongjmp(recovery, 1);
}

TRACED void faults()
{
    raise(SIGUSR1);
    WORK();
}

TRACED void recovers()
{
    if (sigsetjmp(recovery, 1) == 0)
        faults();
    leaf();
    WORK();
}

UNTRACED void recover_on(char *memory)
{
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    stack_t stack = {memory, 0, STACK_BYTES};
    REQUIRE(sigaltstack(&stack, nullptr) == 0);
    for (int round = 0; round < 3; round++)
        recovers();
    stack.ss_flags = SS_DISABLE;
    REQUIRE(sigaltstack(&stack, nullptr) == 0);
}

UNTRACED void jump_from_signal_stack()
{
    static char memory[STACK_BYTES];
    recover_on(memory);
}

UNTRACED void jump_from_signal_stack_on_stack()
{
    char memory[STACK_BYTES];
    recover_on(memory);
    WORK();
}

TRACED void tail_caller()
{
    WORK();
    leaf();
}

TRACED void tail_calls()
{
    tail_caller();
    tail_caller();
    WORK();
}

TRACED void waits()
{
    say_and_wait("inside");
    WORK();
}

TRACED void unpatched_while_open()
{
    waits();
    leaf();
    WORK();
}

UNTRACED int choose(int count, char **arguments);

UNTRACED void *choose_in_thread(void *arguments)
{
    REQUIRE(choose(2, static_cast<char **>(arguments)) == 0);
    return nullptr;
}

// Arguments: the mode, then any of "longjmp" and "thread".
UNTRACED int main(int count, char **arguments)
{
    bool in_thread = false;
    for (int i = 2; i < count; i++) {
        by_longjmp = by_longjmp || strcmp(arguments[i], "longjmp") == 0;
        in_thread = in_thread || strcmp(arguments[i], "thread") == 0;
    }
    if (!in_thread)
        return choose(count, arguments);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, nullptr, choose_in_thread, arguments) == 0);
    return pthread_join(thread, nullptr);
}

FUNCTION_WITH_MODES(choose, MODE(then_call), MODE(then_log), MODE(ends_with_event),
                    MODE(throw_among_coroutines), MODE(then_return), MODE(then_call_deeper),
                    MODE(through_untraced), MODE(many_throws), MODE(coroutines_on_stack),
                    MODE(coroutines_in_data), MODE(coroutine_unmapped), MODE(throw_in_coroutine),
                    MODE(signal_stack_on_stack), MODE(signal_stack_in_data), MODE(tail_calls),
                    MODE(unpatched_while_open), MODE(jump_from_signal_stack),
                    MODE(jump_from_signal_stack_on_stack))
}
