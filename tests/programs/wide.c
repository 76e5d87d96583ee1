/* Has 100,000 functions, f00000 to f99999, and calls each of them once. */

/* clang-format off */
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define E2(X, n) TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) \
                 TEN(X, n##5) TEN(X, n##6) TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define E3(X, n) E2(X, n##0) E2(X, n##1) E2(X, n##2) E2(X, n##3) E2(X, n##4) \
                 E2(X, n##5) E2(X, n##6) E2(X, n##7) E2(X, n##8) E2(X, n##9)
#define E4(X, n) E3(X, n##0) E3(X, n##1) E3(X, n##2) E3(X, n##3) E3(X, n##4) \
                 E3(X, n##5) E3(X, n##6) E3(X, n##7) E3(X, n##8) E3(X, n##9)
#define ALL(X) E4(X, f0) E4(X, f1) E4(X, f2) E4(X, f3) E4(X, f4) \
               E4(X, f5) E4(X, f6) E4(X, f7) E4(X, f8) E4(X, f9)

#define DEFINE(name) static void name(void) {}
#define LIST(name) name,

/* A linter has no need to see them all. */
#ifdef __clang_analyzer__
#undef ALL
#define ALL(X) TEN(X, f)
#endif

ALL(DEFINE)
static void (*const functions[])(void) = {ALL(LIST)};
/* clang-format on */

#include "modes.h"

UNTRACED int main(void)
{
    say_and_wait("ready");
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        functions[i]();
    return 0;
}
