/* Traces whose figures are known exactly. Each is written with its map. */
#pragma once

/*
 * "wide.xray": function N of 10,000 takes N microseconds. The first, whose name and event are
 * markup, is called again at the end, and then the file is cut. The next two have long C++ names.
 */
void write_wide_trace(void);

/*
 * "minute.xray": a recording of the minute from 12:00:00 UTC, with one buffer for each of two
 * threads. Each calls handle() > look_up() every 100 ms, for 1 ms, and logs the user. User 42
 * comes every 5 s, and takes 10 ms, but 99 ms at 12:00:45. The first thread loses 400 records
 * between 20 s and 30 s, and tiny() is muted at 10 s.
 */
void write_minute_trace(void);
/* "healthy.xray": the second of those threads, as a process of its own. */
void write_healthy_trace(void);

/*
 * "slow.db": two calls of handle(), at noon UTC on the 1st and the 7th of March 2026. It was
 * watched from the 1st to the 3rd and from the 5th to the 8th, at midnight, and lost calls on the
 * 6th.
 */
void write_week_store(void);
