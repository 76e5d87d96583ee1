/* Where a tracer that is linked into a workload starts and stops, and XRay's API for it. */
#pragma once

#include <stdint.h>

void bench_before_main(void);
void bench_after_main(void);

int __xray_set_handler(void (*handler)(int32_t id, int kind));
int __xray_patch(void);
int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *options);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);
