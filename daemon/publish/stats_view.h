/*
 * The `stats` view: what was gathered about each function since the last report. Reports add up,
 * so one that grows too large is sent early, and memory stays bounded.
 */
#pragma once

#include "daemon/publish/view.h"

extern const struct view STATS_VIEW;
