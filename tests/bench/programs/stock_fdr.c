/* Turns on LLVM's own FDR mode with the options in BENCH_FDR, and writes its file at exit. */
#include <stdlib.h>

#include "hooks.h"

void bench_before_main(void)
{
    __xray_log_select_mode("xray-fdr");
    __xray_log_init_mode("xray-fdr", getenv("BENCH_FDR"));
    __xray_patch();
}

void bench_after_main(void)
{
    __xray_log_finalize();
    __xray_log_flushLog();
}
