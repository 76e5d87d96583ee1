/** Maps values to pixels, and picks round values for an axis. */

import { formatClock, formatDuration } from "./format.js";

/**
 * @typedef {object} Scale
 * @property {(value: number) => number} at
 * @property {(value: number) => string} label
 * @property {number[]} ticks
 */

const TIME_LABEL_PIXELS = 80;
const CLOCK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];

/** Ways to mark a logarithmic axis, from fine to coarse: the digits, and the powers of ten. */
const MARKINGS = [
  { digits: [1, 1.5, 2, 3, 4, 5, 7], stride: 1 },
  { digits: [1, 2, 5], stride: 1 },
  ...[1, 2, 3, 6, 20].map((stride) => ({ digits: [1], stride })),
];

/**
 * @param {number} low
 * @param {number} high
 * @param {typeof MARKINGS[0]} marking
 * @returns {number[]} Round values, from the one at or below `low` to the one above `high`.
 */
function roundValues(low, high, { digits, stride }) {
  /** @type {number[]} */
  let values = [];
  for (let power = Math.floor(Math.log10(low)); ; power += stride) {
    for (const value of digits.map((digit) => digit * 10 ** power)) {
      values = value <= low ? [value] : [...values, value];
      if (value > high) return values;
    }
  }
}

/**
 * @param {number} ns
 * @param {boolean} ticks
 * @returns {string}
 */
function durationLabel(ns, ticks) {
  return formatDuration(ns, ticks).replace(/\.0+ |(\.\d)0 /, "$1 ");
}

/**
 * A logarithmic scale of durations.
 *
 * @param {[number, number]} range In nanoseconds.
 * @param {[number, number]} pixels
 * @param {number} labelPixels The least room for a label.
 * @param {boolean} ticks Whether the durations are in ticks.
 * @returns {Scale}
 */
export function durationScale([low, high], [from, to], labelPixels, ticks) {
  const choices = MARKINGS.map((way) => roundValues(Math.max(low, 1), Math.max(high, 1), way));
  const most = 1 + Math.abs(to - from) / labelPixels;
  const values = choices.find(({ length }) => length <= most) || choices[choices.length - 1];
  const width = Math.log(values[values.length - 1] / values[0]);
  return {
    at: (ns) => from + ((to - from) * Math.log(Math.max(ns / values[0], 1))) / width,
    label: (ns) => durationLabel(ns, ticks),
    ticks: values,
  };
}

/**
 * @param {[number, number]} range
 * @param {[number, number]} pixels
 * @param {(least: number) => number} roundUp Picks the step between labels.
 * @returns {Omit<Scale, "label">}
 */
function linearScale([start, end], [from, to], roundUp) {
  const perPixel = (end - start || 1) / (to - from);
  const step = roundUp(TIME_LABEL_PIXELS * perPixel);
  const first = Math.ceil(start / step);
  return {
    at: (value) => from + (value - start) / perPixel,
    ticks: Array.from({ length: Math.floor(end / step) - first + 1 }, (_, i) => (first + i) * step),
  };
}

/**
 * @param {[number, number]} range In milliseconds of Unix time.
 * @param {[number, number]} pixels
 * @returns {Scale}
 */
export function clockScale(range, pixels) {
  /** @type {(ms: number) => number} */
  const roundUp = (ms) => 1000 * (CLOCK_STEPS_S.find((step) => step >= ms / 1000) || ms / 1000);
  return { ...linearScale(range, pixels, roundUp), label: formatClock };
}

/**
 * @param {number} endMs It starts at 0.
 * @param {[number, number]} pixels
 * @param {boolean} ticks
 * @returns {Scale}
 */
export function elapsedScale(endMs, pixels, ticks) {
  /** @type {(ms: number) => number} */
  const roundUp = (ms) => Math.max(...roundValues(ms, ms, MARKINGS[1]));
  return {
    ...linearScale([0, endMs], pixels, roundUp),
    label: (ms) => (ms > 0 ? durationLabel(ms * 1e6, ticks) : "0"),
  };
}
