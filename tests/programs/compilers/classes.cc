/* As shapes.c, for what C++ adds: inline functions in groups, thunks and exceptions. */
#include <cstdio>
#include <stdexcept>

#define OPAQUE __attribute__((noinline))

static volatile int sink;

template <typename T> OPAQUE T twice(T value)
{
    sink = sink + 1;
    return value + value;
}

struct Named {
    virtual ~Named() = default;
};

struct Sized {
    virtual ~Sized() = default;
    virtual int size() = 0;
};

/* A call through Sized goes by way of a thunk, which adjusts `this`. */
struct Box : Named, Sized {
    OPAQUE int size() override
    {
        return twice(sink > 0 ? 1 : 2);
    }
};

struct Guard {
    OPAQUE ~Guard()
    {
        sink = sink + 1;
    }
};

OPAQUE static void thrower(int round)
{
    Guard guard;
    if (round % 4 == 0)
        throw std::runtime_error("one in four");
}

OPAQUE static int catcher(int round)
{
    try {
        thrower(round);
    } catch (const std::runtime_error &) {
        return 1;
    }
    return 0;
}

int main()
{
    Box box;
    Sized *volatile sized = &box;
    int result = 0;
    for (int round = 0; round < 100; round++)
        result += sized->size() + catcher(round);
    std::printf("{\"result\":%d}\n"
                "{\"function\":\"Box::size()\",\"count\":100}\n"
                "{\"function\":\"int twice<int>(int)\",\"count\":100}\n"
                "{\"function\":\"Guard::~Guard()\",\"count\":100}\n"
                "{\"function\":\"thrower(int)\",\"count\":100}\n"
                "{\"function\":\"catcher(int)\",\"count\":100}\n",
                result);
    return 0;
}
