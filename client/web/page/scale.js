/** Maps values to pixels, and picks round values for an axis. */

import { formatClock, formatDuration } from "./format.js";

/** @typedef {{at: (value: number) => number, ticks: {value: number, label: string}[]}} Scale */

const CLOCK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];

/**
 * @param {number} low
 * @param {number} high
 * @param {number} most
 * @returns {number[]} Round values, from the one at or below `low` to the one above `high`.
 */
function roundValues(low, high, most) {
  for (let stride = 0; ; stride++) {
    /** @type {number[]} */
    const values = [];
    for (let power = Math.floor(Math.log10(low)); values.every((value) => value <= high); ) {
      values.push(...(stride ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
      power += stride || 1;
    }
    const first = values.findIndex((value) => value > low) - 1;
    const needed = values.slice(Math.max(first, 0), values.findIndex((value) => value > high) + 1);
    if (needed.length <= Math.max(most, 2)) return needed;
  }
}

/**
 * A logarithmic scale of durations.
 *
 * @param {[number, number]} range In nanoseconds.
 * @param {[number, number]} pixels
 * @param {number} tickPixels The least room for a label.
 * @param {boolean} ticks Whether the durations are in ticks.
 * @returns {Scale}
 */
export function durationScale([low, high], [from, to], tickPixels, ticks) {
  const most = 1 + Math.abs(to - from) / tickPixels;
  const values = roundValues(Math.max(low, 1), Math.max(high, 1), most);
  const width = Math.log(values[values.length - 1] / values[0]);
  return {
    at: (ns) => from + ((to - from) * Math.log(Math.max(ns, 1) / values[0])) / width,
    ticks: values.map((value) => ({
      value,
      label: formatDuration(value, ticks).replace(/\.0+ /, " "),
    })),
  };
}

/**
 * @param {[number, number]} range In milliseconds of Unix time.
 * @param {[number, number]} pixels
 * @returns {Scale}
 */
export function clockScale([startMs, endMs], [from, to]) {
  const msPerPixel = Math.max(endMs - startMs, 1) / (to - from);
  const leastS = (80 * msPerPixel) / 1000;
  const stepMs = 1000 * (CLOCK_STEPS_S.find((step) => step >= leastS) || leastS);
  const ticks = [];
  for (let value = Math.ceil(startMs / stepMs) * stepMs; value <= endMs; value += stepMs) {
    ticks.push({ value, label: formatClock(value) });
  }
  return { at: (ms) => from + (ms - startMs) / msPerPixel, ticks };
}
