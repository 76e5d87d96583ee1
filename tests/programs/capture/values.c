/* Calls functions with arguments of every kind that C has. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "m"(*(__typeof__(value)[]){value}) : "memory")
/* The optimiser cannot know the value. */
#define HIDE(value) (*(volatile __typeof__(value)[]){value})

enum colour { RED, GREEN = 5, INFRARED = -2 };

struct text {
    unsigned long len;
    unsigned char *data;
};

struct request {
    int id;
    const char *path;
    struct request *next;
    char method[8];
    short grid[2][3];
    unsigned ready : 1;
    int level : 5;
    enum colour colour;
    union {
        float ratio;
        uint32_t raw;
    };
    struct text uri;
    void *cookie;
};

struct mixed {
    int count;
    float share;
    double weight;
};

struct large {
    long a, b, c;
};

OPAQUE long integers(signed char tiny, unsigned short small, int plain, uint64_t huge, bool flag,
                     enum colour colour, long seventh, short eighth)
{
    USE(tiny);
    USE(small);
    USE(plain);
    USE(huge);
    USE(flag);
    USE(colour);
    USE(seventh);
    USE(eighth);
    return seventh + eighth;
}

OPAQUE double reals(float narrow, int between, double plain, long double wide)
{
    USE(narrow);
    USE(between);
    USE(plain);
    USE(wide);
    return plain * 2;
}

OPAQUE const char *serve(struct request *request, const char **names)
{
    USE(request);
    USE(names);
    return names[1];
}

OPAQUE struct large by_value(struct mixed mixed, struct large large, struct text text, int last)
{
    USE(mixed.count);
    USE(mixed.share);
    USE(mixed.weight);
    USE(text.len);
    USE(text.data);
    USE(last);
    return (struct large){large.c, large.b, large.a};
}

OPAQUE struct mixed small_result(int count)
{
    return (struct mixed){count, 0.5F, count * 1.5};
}

OPAQUE void strings(const char *wild, const char *none, const char *at_edge, const char *endless,
                    const char *odd, const char *lengthy)
{
    USE(wild);
    USE(none);
    USE(at_edge);
    USE(endless);
    USE(odd);
    USE(lengthy);
}

OPAQUE int changes_first(int counter, int overwritten, int source)
{
    counter += 1;
    overwritten = source;
    USE(counter);
    USE(overwritten);
    return counter;
}

OPAQUE int takes_address(int kept, int other)
{
    __asm__ volatile("" : : "r"(&kept) : "memory");
    return kept + other;
}

/* An optimiser drops the first two and the result, and passes what the third points to. */
__attribute__((noinline)) static int rewritten(int unused, int constant, const int *pointer,
                                               int real)
{
    (void)unused;
    int sum = *pointer + constant;
    USE(sum);
    USE(real);
    return 77;
}

__attribute__((noinline)) static int local(int value)
{
    USE(value);
    return value * 3;
}

OPAQUE int factorial(int n)
{
    int result = n > 1 ? n * factorial(n - 1) : 1;
    USE(result);
    return result;
}

static void pass_strings(void)
{
    static char lengthy[400];
    char *pages = mmap(NULL, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(pages + 4096 - 5, "edge", 5);
    memcpy(pages + 3 * 4096 - 4, "more", 4);
    mprotect(pages + 4096, 4096, PROT_NONE);
    mprotect(pages + 3 * 4096, 4096, PROT_NONE);
    memset(lengthy, 'x', 255);
    memcpy(lengthy + 255, "é and on", sizeof "é and on");
    strings((char *)0xdead0000beef, NULL, pages + 4096 - 5, pages + 3 * 4096 - 4, "\xff\x1b[2J\"é",
            lengthy);
}

/* With an argument it waits for the end of its input first. */
int main(int argc, char **argv)
{
    (void)argv;
    while (argc > 1 && getchar() != EOF)
        continue;
    struct request second = {.id = 2, .path = "/second", .colour = 9};
    struct request first = {1,
                            "/first",
                            &second,
                            {'P', 'R', 'O', 'P', 'F', 'I', 'N', 'D'},
                            {{1, 2, 3}, {4, 5, -6}},
                            1,
                            -3,
                            GREEN,
                            {0.1F},
                            {5, (unsigned char *)"/slow HTTP/1.1"},
                            "crumb"};
    int pointee = HIDE(30);
    USE(integers(-5, 65535, -70000, UINT64_MAX / 2, true, INFRARED, 7000000000, -8));
    USE(reals(0.1F, 4, -2.5, 1.25L));
    USE(serve(&first, (const char *[]){"zero", "one"}));
    USE(by_value((struct mixed){3, 0.25F, 9.5}, (struct large){10, 20, 30}, first.uri, 44).a);
    USE(small_result(HIDE(6)).weight);
    pass_strings();
    USE(changes_first(HIDE(10), HIDE(20), HIDE(30)));
    USE(takes_address(HIDE(11), HIDE(12)));
    rewritten(HIDE(1), 2, &pointee, HIDE(40));
    USE(local(HIDE(14)));
    USE(factorial(HIDE(3)));
    return 0;
}
