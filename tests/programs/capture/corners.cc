// Classes whose place or layout is easy to get wrong. Each function named t_* gets 11 and 22.
#include <coroutine>
#include <memory>
#include <string>

#define KEEP __attribute__((noinline))
static volatile long sink;

union number {
    long double real;
    long whole;
};
struct padded {
    float f;
    int : 32;
};
struct assignable {
    int v;
    assignable(int value) : v(value)
    {
    }
    assignable &operator=(assignable &&) = default;
};
struct copyable {
    int v;
    copyable(int value) : v(value)
    {
    }
    copyable(const copyable &other, int = 0) : v(other.v)
    {
    }
};

KEEP number t_union(int a, int b)
{
    return {.whole = a + b};
}
KEEP padded t_unnamed_bits(padded p, int a, int b)
{
    return {p.f + float(a + b)};
}
KEEP assignable t_deleted_copy(int a, int b)
{
    return a + b;
}
KEEP copyable t_default_argument(int a, int b)
{
    return a + b;
}
KEEP __attribute__((ms_abi)) int t_windows(int a, int b)
{
    return a + b;
}

struct Handle {
    int fd = 9;
    const char *path = "/log";
};
struct Reader : virtual Handle {
    int got = 1;
};
struct Writer : virtual Handle {
    int put = 2;
};
struct Stream : Reader, Writer {
    long spare[5];
};

KEEP void flush(Writer *writer, Stream &stream)
{
    sink = writer->fd + writer->path[0] + stream.fd + stream.put;
}

/* One that takes room, as that of std::pmr::string does. */
template <class T> struct Arena : std::allocator<T> {
    long id = 1;
    Arena() = default;
    template <class U> Arena(const Arena<U> &)
    {
    }
    template <class U> struct rebind {
        using other = Arena<U>;
    };
};

KEEP std::string route(const std::string &brief, std::string lengthy, const std::u8string &utf8,
                       std::string_view view)
{
    sink = long(brief.size() + lengthy.size() + utf8.size() + view.size()) + brief[0] + lengthy[0] +
           utf8[0] + view[0];
    return brief + "!";
}

KEEP void pool(const std::basic_string<char, std::char_traits<char>, Arena<char>> &text)
{
    sink = long(text.size()) + text[0];
}

struct task {
    struct promise_type {
        task get_return_object()
        {
            return {77, std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
        }
    };
    long id;
    std::coroutine_handle<> handle;
};

KEEP task serve(int fd)
{
    sink = fd;
    co_await std::suspend_always{};
    sink = fd + 1;
}

int main(int argc, char **)
{
    int a = 10 + argc, b = 21 + argc;
    sink = t_union(a, b).whole + long(t_unnamed_bits({1.5}, a, b).f) + t_deleted_copy(a, b).v +
           t_default_argument(a, b).v + t_windows(a, b);
    Stream stream;
    flush(&stream, stream);
    route("/a", "/a/path/that/is/too/long/to/be/inline", u8"é", "view");
    pool("pooled");
    task served = serve(a);
    served.handle.resume();
    served.handle.resume();
    served.handle.destroy();
}
