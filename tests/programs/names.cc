// Functions with every kind of name and sled. It prints the id and address that the XRay runtime
// gives each function, so that it is the oracle for its own map.
#include <cstdio>
#include <map>
#include <string>
#include <xray/xray_interface.h>

#pragma clang diagnostic ignored "-Wmissing-prototypes"

#define KEEP __attribute__((noinline, used))

namespace db
{
struct Table {
    KEEP Table();
    KEEP int operator[](int row) const;

  private:
    int rows;
};

Table::Table() : rows(3)
{
}

int Table::operator[](int row) const
{
    return row % rows;
}

KEEP int find(int key)
{
    return key * 3;
}

KEEP int twin(int key)
{
    return key * 3;
}

KEEP size_t find(const std::map<std::string, int> &rows, std::ostream *)
{
    return rows.size();
}
} // namespace db

extern "C" {
[[clang::xray_always_instrument, clang::xray_log_args(1)]] KEEP int with_argument(int value)
{
    return value + 5;
}

KEEP void with_event(const char *text)
{
    __xray_customevent(text, 4);
}

KEEP int __internal_save(int value)
{
    return value + 7;
}
int save(int) __attribute__((weak, alias("__internal_save")));
}

KEEP static int rust_legacy(int) asm("_ZN4core3fmt5write17h0123456789abcdefE");
static int rust_legacy(int value)
{
    return value + 11;
}

KEEP int rust_v0(int) asm("_RINvNtCs1234_4core3mem4swapjECs5678_3app");
int rust_v0(int value)
{
    return value + 13;
}

#ifndef LIBRARY
int main()
{
    for (size_t id = 1; id <= __xray_max_function_id(); id++)
        std::printf("%zu %zx\n", id, __xray_function_address(static_cast<int32_t>(id)));
}
#endif
