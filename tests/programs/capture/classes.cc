// Calls functions with arguments of the kinds that only C++ has.
#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif

template <class T> __attribute__((always_inline)) inline void use(T value)
{
    asm volatile("" : : "m"(value) : "memory");
}

namespace shop
{
enum class State : unsigned char { open, closed = 200 };

struct Tag {
};

struct Counted {
    long serial = 41;
};

struct Named {
    std::string name = "a name that is too long to lie inside";
};

// Small, but its destructor has it passed by address.
struct Handle {
    int fd;
    ~Handle()
    {
        use(fd);
    }
};

class Cart : public Counted, public Named
{
  public:
    OPAQUE explicit Cart(int slots) : slots(slots)
    {
    }

    OPAQUE std::string add(const std::string &item, std::string note, std::string_view code,
                           const int &amount)
    {
        use(this), use(&note), use(code.data()), use(code.size()), use(amount);
        return item + "!";
    }

  private:
    static int carts;
    int slots;
    State state = State::closed;
    std::atomic<int> visits{12};
    std::unique_ptr<Counted> owner = std::make_unique<Counted>();
    std::shared_ptr<Named> shared = std::make_shared<Named>();
};

OPAQUE Handle reopen(Tag, Handle old, int flags)
{
    return Handle{old.fd + flags};
}

template <class... T> OPAQUE long sum(T... terms)
{
    return (terms + ...);
}

OPAQUE int fail(int code)
{
    if (code)
        throw code;
    return 0;
}
} // namespace shop

int main(int argc, char **)
{
    shop::Cart cart(argc + 2);
    use(cart.add("tea", std::string("a\0b", 3), std::string_view("ABCDEF", 3), argc + 6).size());
    use(shop::reopen({}, shop::Handle{argc + 3}, argc + 15).fd);
    use(shop::sum(argc, argc + 1L));
    try {
        use(shop::fail(argc + 8));
    } catch (int) {
    }
}
