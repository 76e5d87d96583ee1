/*
 * wandering THREADS FIBERS ROUNDS [ENDING]: threads resume fibers from one queue, so the fibers
 * move between them with calls open. They are Boost.Context's with -DBOOST, and otherwise
 * makecontext's. -DSTACK_KIB gives them stacks of that size, side by side with no guard page, and
 * -DFRAME_KIB gives task() a buffer.
 *
 * ENDING is "relay", for a new thread at each resumption, or "killed", for SIGKILL at the end.
 */
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>
#include <unistd.h>
#include <vector>

#define TRACED extern "C" __attribute__((noinline, xray_always_instrument))
#define STAY() __asm__ volatile("" ::: "memory")

#ifndef STACK_KIB
#define STACK_KIB 64
#endif
#ifndef FRAME_KIB
#define FRAME_KIB 0
#endif

class Fiber;
TRACED void task(Fiber *fiber);

#ifdef BOOST
#include <boost/context/fiber.hpp>

/* Each stack lies just below the one before. */
struct Stacks {
    boost::context::stack_context allocate()
    {
        alignas(64) static char memory[128][STACK_KIB << 10];
        static size_t left = 128;
        boost::context::stack_context stack;
        stack.size = sizeof *memory;
        stack.sp = memory[--left] + stack.size;
        return stack;
    }
    void deallocate(boost::context::stack_context &)
    {
    }
};

class Fiber
{
  public:
    bool resume()
    {
        own = std::move(own).resume();
        return bool(own);
    }
    void suspend()
    {
        resumer = std::move(resumer).resume();
    }

  private:
    boost::context::fiber resumer,
        own{std::allocator_arg, Stacks(), [this](boost::context::fiber &&from) {
                resumer = std::move(from);
                task(this);
                return std::move(resumer);
            }};
};
#else
#include <ucontext.h>

class Fiber
{
  public:
    Fiber()
    {
        getcontext(&own);
        own.uc_stack = {stack, 0, sizeof stack};
        own.uc_link = &resumer;
        makecontext(&own, reinterpret_cast<void (*)()>(run), 1, this);
    }
    bool resume()
    {
        swapcontext(&resumer, &own);
        return !has_ended;
    }
    void suspend()
    {
        swapcontext(&own, &resumer);
    }

  private:
    static void run(Fiber *fiber)
    {
        task(fiber);
        fiber->has_ended = true;
    }
    ucontext_t resumer{}, own{};
    bool has_ended = false;
    char stack[STACK_KIB << 10];
};
#endif

static int rounds;
static const char *ending = "";

TRACED void wait_turn(Fiber *fiber)
{
    fiber->suspend();
    STAY();
}

TRACED void descend(Fiber *fiber, int depth)
{
    if (depth > 1)
        descend(fiber, depth - 1);
    else
        wait_turn(fiber);
    STAY();
}

TRACED void fail(Fiber *fiber)
{
    wait_turn(fiber);
    throw 1;
}

TRACED void task(Fiber *fiber)
{
    char buffer[(FRAME_KIB << 10) + 1];
    __asm__ volatile("" : : "r"(buffer) : "memory");
    for (int round = 0; round < rounds; round++) {
        descend(fiber, 20);
        try {
            fail(fiber);
        } catch (int) {
            wait_turn(fiber);
        }
    }
}

struct Turn {
    Fiber *fiber;
    int last_thread;
};

static std::mutex lock;
static std::list<Turn> queue;
static std::atomic<int> fibers_left;

/* A thread that is not alone never resumes a fiber twice running. */
static void resume_next(int thread)
{
    std::unique_lock<std::mutex> held(lock);
    if (queue.empty() || (thread >= 0 && queue.front().last_thread == thread)) {
        held.unlock();
        usleep(1);
        return;
    }
    Fiber *fiber = queue.front().fiber;
    queue.pop_front();
    held.unlock();
    bool goes_on = fiber->resume();
    held.lock();
    if (!goes_on) {
        if (fibers_left == 1 && strcmp(ending, "killed") == 0)
            raise(SIGKILL);
        fibers_left--;
        return;
    }
    queue.push_back({fiber, thread});
}

TRACED void nap()
{
    usleep(10000);
    STAY();
}

int main(int argc, char **argv)
{
    ending = argc > 4 ? argv[4] : ending;
    std::vector<std::thread> threads(atoi(argv[1]));
    std::vector<Fiber> fibers(atoi(argv[2]));
    rounds = atoi(argv[3]);
    fibers_left = static_cast<int>(fibers.size());
    for (Fiber &fiber : fibers)
        queue.push_back({&fiber, -1});
    for (; strcmp(ending, "relay") == 0 && fibers_left > 0; nap())
        std::thread(resume_next, -1).join();
    for (size_t i = 0; i < threads.size(); i++)
        threads[i] = std::thread([i, is_alone = threads.size() == 1] {
            while (fibers_left > 0)
                resume_next(is_alone ? -1 : static_cast<int>(i));
        });
    for (std::thread &thread : threads)
        thread.join();
}
