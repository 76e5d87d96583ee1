/** The chosen function: its figures, its latency over time, and its histogram. */

import { bottomAxis, incidents, leftAxis, upright } from "./axes.js";
import { chart, nearest, NOTHING } from "./chart.js";
import { byId, element, fact, fill, shape, titled } from "./dom.js";
import {
  digitsFor,
  formatCompact,
  formatCounted,
  formatDuration,
  formatTime,
} from "./format.js";
import { durationScale, timeScale } from "./scale.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Point} Point */
/** @typedef {import("./chart.js").Draw} Draw */
/** @typedef {import("./scale.js").Scale} Scale */
/** @typedef {{left: number, low: number, high: number, count: number}} Bin */

const LINES = /** @type {const} */ (["p50", "p99", "max"]);
const FACTS = /** @type {const} */ (["min", "p50", "p90", "p99", "max"]);
const BIN_PIXELS = 7;

/**
 * A line breaks where no call ended, and a point that stands alone is a dot.
 *
 * @param {Point[]} series
 * @param {string} name
 * @param {(point: Point) => [number, number]} place
 * @returns {SVGElement[]}
 */
function trace(series, name, place) {
  /** @type {(index: number) => boolean} */
  const joinsEarlier = (index) =>
    index > 0 && index < series.length && series[index].start_ms <= series[index - 1].end_ms;
  const steps = series.map((point, index) => `${joinsEarlier(index) ? "L" : "M"}${place(point)}`);
  const dots = series
    .filter((_, index) => !joinsEarlier(index) && !joinsEarlier(index + 1))
    .map(place)
    .map(([cx, cy]) => shape("circle", { class: `dot ${name}`, cx, cy, r: 2 }));
  return [shape("path", { class: `line ${name}`, d: steps.join("") }), ...dots];
}

/**
 * @param {(point: Point) => void} pick
 * @returns {Draw}
 */
function latencyDrawer(pick) {
  return (view, area, pointerX) => {
    const { chosen, span } = view;
    if (!chosen || chosen.series.length === 0) return NOTHING;
    const { series, max } = chosen;
    const x = timeScale(span, [area.left, area.right]);
    const low = Math.min(...series.map((point) => point.p50));
    const y = durationScale([low, max], [area.bottom, area.top], 22, span.ticks);
    /** @type {(point: Point) => number} */
    const middle = (point) => x.at((point.start_ms + point.end_ms) / 2);
    const stops = series.map(middle);
    const pointed = series[nearest(stops, pointerX)];
    const lines = LINES.map((name) => trace(series, name, (p) => [middle(p), y.at(p[name])]));
    const keys = LINES.map((name) => {
      const text = pointed ? `${name} ${formatDuration(pointed[name], span.ticks)} ` : name;
      return element("span", `key ${name}`, text);
    });
    const time =
      pointed && formatTime(pointed.end_ms, span, digitsFor(pointed.end_ms - pointed.start_ms));
    return {
      shapes: [
        ...leftAxis(y, area),
        ...bottomAxis(x, area),
        ...incidents(view, x, area),
        ...lines.reverse().flat(),
        pointed ? upright("cursor", middle(pointed), area, null) : null,
      ],
      legend: [element("span", "", time ? `${time} ` : "Click for a moment’s calls"), ...keys],
      stops,
      heights: series.map((point) => point.max),
      pick: pointed && (() => pick(pointed)),
    };
  };
}

/**
 * @param {import("./api.js").Bucket[]} buckets
 * @param {Scale} x
 * @returns {Bin[]}
 */
function gatherBins(buckets, x) {
  /** @type {Bin[]} */
  const bins = [];
  for (const [low, high, count] of buckets) {
    const left = Math.floor(x.at((low + high) / 2) / BIN_PIXELS) * BIN_PIXELS;
    if (bins.length === 0 || bins[bins.length - 1].left !== left) {
      bins.push({ left, low, high, count: 0 });
    }
    bins[bins.length - 1].high = high;
    bins[bins.length - 1].count += count;
  }
  return bins;
}

/** @type {Draw} */
function drawHistogram({ chosen, span }, area, pointerX) {
  if (!chosen || chosen.count === 0) return NOTHING;
  const { histogram, min, max, p99 } = chosen;
  const x = durationScale([min, max], [area.left, area.right], 56, span.ticks);
  const bins = gatherBins(histogram, x);
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const bars = bins.map(({ left, high, count }) => {
    const height = ((area.bottom - area.top) * Math.log1p(count)) / Math.log1p(tallest);
    const box = { x: left, y: area.bottom - height, width: BIN_PIXELS - 1, height, rx: 1 };
    return shape("rect", { class: `bin ${high >= p99 ? "p99" : "p50"}`, ...box });
  });
  const peak = { x: area.left - 6, y: area.top + 7, "text-anchor": "end" };
  const stops = bins.map(({ left }) => left + BIN_PIXELS / 2);
  const at = nearest(stops, pointerX);
  const pointed = bins[at];
  const reading =
    pointed &&
    `${formatCounted(pointed.count, "call")} of ${formatDuration(pointed.low, span.ticks)} ` +
      `to ${formatDuration(pointed.high, span.ticks)}`;
  return {
    shapes: [
      ...bottomAxis(x, area),
      shape("text", peak, formatCompact(tallest)),
      ...bars,
      pointed ? upright("cursor", stops[at], area, null) : null,
    ],
    stops,
    legend: reading
      ? [element("span", "", reading)]
      : [element("span", "key p99", "p99 and slower"), element("span", "", "log scale")],
  };
}

/**
 * @param {View} view
 * @returns {string | false} Why there is no latency to draw.
 */
function explainEmpty({ chosen, source, span }) {
  if (!chosen) return "No call to chart.";
  if (chosen.count === 0 && chosen.muted_ms !== null) {
    return `It has been muted since ${formatTime(chosen.muted_ms, span)}.`;
  }
  const verb = source.filter ? "matched the filter" : "ended";
  return chosen.count === 0 && `None of its calls ${verb} in this time.`;
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View) => void}
 */
export function chosenPanel(navigate) {
  const drawLatency = latencyDrawer((point) => {
    navigate({ moment: (point.start_ms + point.end_ms) / 2, calls: "chosen" });
    byId("calls-card").scrollIntoView({ block: "nearest" });
  });
  const charts = [chart("latency", drawLatency), chart("histogram", drawHistogram)];
  return (view) => {
    const { chosen, span } = view;
    const name = chosen ? chosen.name : "Latency";
    const facts =
      chosen && chosen.count > 0
        ? [
            fact("calls", formatCompact(chosen.count)),
            ...FACTS.map((key) => fact(key, formatDuration(chosen[key], span.ticks))),
          ]
        : [];
    fill(titled(byId("chosen-name"), chosen ? chosen.full_name : ""), name);
    fill(byId("chosen-facts"), ...facts);
    fill(byId("latency-empty"), explainEmpty(view));
    for (const render of charts) render(view);
  };
}
