/** Maps values to pixels, and picks round values for an axis. */

import { digitsFor, formatDuration, formatTime, spansDays, zoneMs } from "./format.js";

/**
 * @typedef {object} Scale
 * @property {(value: number) => number} at
 * @property {(value: number) => string} label
 * @property {number[]} ticks
 */

const TIME_LABEL_PIXELS = 80;
const DIGIT_PIXELS = 6;
const DAY_MS = 86400e3;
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
 * @param {number} leastMs
 * @returns {number} A round step between labels.
 */
function timeStep(leastMs) {
  if (leastMs < 500) return Math.max(...roundValues(leastMs, leastMs, MARKINGS[1]));
  const seconds = CLOCK_STEPS_S.find((step) => step >= leastMs / 1000);
  return seconds ? 1000 * seconds : Math.ceil(leastMs / DAY_MS) * DAY_MS;
}

/**
 * @param {number} ms
 * @param {import("./api.js").Span} span
 * @param {number} stepMs
 * @returns {string} With no more than tells it from its neighbours.
 */
function timeLabel(ms, span, stepMs) {
  const time = formatTime(ms, span, digitsFor(stepMs));
  if (!spansDays(span)) return time;
  const [date, clock] = time.split(" ");
  // Summer time may have moved a midnight to the evening before.
  if (stepMs >= DAY_MS) return formatTime(ms + DAY_MS / 2, span).split(" ")[0];
  return stepMs >= 60e3 ? `${date.slice(5)} ${clock.slice(0, 5)}` : clock;
}

/**
 * @param {import("./api.js").Span} span
 * @param {[number, number]} pixels
 * @returns {Scale}
 */
export function timeScale(span, [from, to]) {
  const perPixel = (span.end_ms - span.start_ms || 1) / (to - from);
  const digits = digitsFor(TIME_LABEL_PIXELS * perPixel);
  const step = timeStep((TIME_LABEL_PIXELS + DIGIT_PIXELS * digits) * perPixel);
  const past = span.unix_time ? (span.start_ms + zoneMs(span.start_ms)) % step : 0;
  const first = span.start_ms + ((step - past) % step);
  const length = Math.floor((span.end_ms - first) / step) + 1;
  return {
    at: (ms) => from + (ms - span.start_ms) / perPixel,
    label: (ms) => timeLabel(ms, span, step),
    ticks: Array.from({ length }, (_, index) => first + index * step),
  };
}
