/*
 * The `stats` view: what a tap has gathered about each function since its last report. Reports
 * add up, so one that grows too large is simply sent early, and memory stays bounded.
 */
#pragma once

#include "engine/tap.h"

void stats_take_records(struct tap *tap, const struct delivery *delivery);
void stats_take_calls(struct tap *tap, const struct call_batch *batch);
void stats_report(struct tap *tap);
