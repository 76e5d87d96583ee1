/** The chosen function: its figures, its latency over time, and its histogram. */

import { describeLosses } from "./banners.js";
import { byId, element, fact, fill, shape, titled } from "./dom.js";
import { formatClock, formatCompact, formatCounted, formatDuration } from "./format.js";
import { clockScale, durationScale, elapsedScale } from "./scale.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Chosen} Chosen */
/** @typedef {import("./api.js").Point} Point */
/** @typedef {import("./scale.js").Scale} Scale */
/** @typedef {{left: number, right: number, top: number, bottom: number}} Area */
/** @typedef {{left: number, low: number, high: number, count: number}} Bin */
/** @typedef {{shapes: import("./dom.js").Child[], legend: HTMLElement[]}} Drawing */
/** @typedef {(view: View, chosen: Chosen, area: Area, pointerX: number) => Drawing} Draw */

const LINES = /** @type {const} */ (["p50", "p99", "max"]);
const FACTS = /** @type {const} */ (["min", "p50", "p90", "p99", "max"]);
const BIN_PIXELS = 7;

/**
 * @param {string} className
 * @param {number} x
 * @param {Area} area
 * @param {SVGElement?} title
 * @returns {SVGElement}
 */
function upright(className, x, { top, bottom }, title) {
  return shape("line", { class: className, x1: x, x2: x, y1: top, y2: bottom }, title);
}

/**
 * @param {Scale} x
 * @param {Area} area
 * @returns {SVGElement[]}
 */
function bottomAxis(x, { left, right, bottom }) {
  return [
    shape("line", { class: "grid", x1: left, x2: right, y1: bottom, y2: bottom }),
    ...x.ticks.map((value) =>
      shape("text", { x: x.at(value), y: bottom + 14, "text-anchor": "middle" }, x.label(value))
    ),
  ];
}

/**
 * @param {Scale} y
 * @param {Area} area
 * @returns {SVGElement[]}
 */
function leftAxis(y, { left, right }) {
  return y.ticks.flatMap((value) => [
    shape("line", { class: "grid", x1: left, x2: right, y1: y.at(value), y2: y.at(value) }),
    shape("text", { x: left - 6, y: y.at(value) + 3.5, "text-anchor": "end" }, y.label(value)),
  ]);
}

/**
 * @param {View} view
 * @param {Scale} x
 * @param {Area} area
 * @returns {SVGElement[]} A band where something was lost, and a line where something was muted.
 */
function incidents({ losses, muted, span }, x, area) {
  const { left, top, bottom } = area;
  const bands = losses.map((loss) => {
    const from = Math.max(x.at(loss.start_ms), left);
    const width = Math.max(x.at(Math.min(loss.end_ms, span.end_ms)) - from, 2);
    const title = shape("title", {}, `Lost: ${describeLosses([loss])}`);
    return shape("rect", { class: "loss", x: from, y: top, width, height: bottom - top }, title);
  });
  const lines = muted.times_ms
    .filter((ms) => ms >= span.start_ms && ms <= span.end_ms)
    .map((ms) => {
      const title = shape("title", {}, `Functions were muted at ${formatClock(ms)}`);
      return upright("muting", x.at(ms), area, title);
    });
  return [...bands, ...lines];
}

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

/** @type {Draw} */
function drawLatency(view, { series, max }, area, pointerX) {
  if (series.length === 0) return { shapes: [], legend: [] };
  const { start_ms: startMs, end_ms: endMs, ticks } = view.span;
  const x = view.source.timed
    ? clockScale([startMs, endMs], [area.left, area.right])
    : elapsedScale(series[series.length - 1].end_ms, [area.left, area.right], ticks);
  const low = Math.min(...series.map((point) => point.p50));
  const y = durationScale([low, max], [area.bottom, area.top], 22, ticks);
  /** @type {(point: Point) => number} */
  const middle = (point) => x.at((point.start_ms + point.end_ms) / 2);
  const pointed = series.find((p) => x.at(p.start_ms) <= pointerX && pointerX < x.at(p.end_ms));
  const lines = LINES.map((name) => trace(series, name, (p) => [middle(p), y.at(p[name])]));
  const keys = LINES.map((name) =>
    element("span", `key ${name}`, pointed ? formatDuration(pointed[name], ticks) : name)
  );
  return {
    shapes: [
      ...leftAxis(y, area),
      ...bottomAxis(x, area),
      ...(view.source.timed ? incidents(view, x, area) : []),
      ...lines.reverse().flat(),
      pointed ? upright("cursor", middle(pointed), area, null) : null,
    ],
    legend: pointed ? [element("span", "", x.label(pointed.end_ms)), ...keys] : keys,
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
function drawHistogram({ span }, { histogram, min, max, p99 }, area, pointerX) {
  const x = durationScale([min, max], [area.left, area.right], 56, span.ticks);
  const bins = gatherBins(histogram, x);
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const bars = bins.map(({ left, high, count }) => {
    const height = ((area.bottom - area.top) * Math.log1p(count)) / Math.log1p(tallest);
    const box = { x: left, y: area.bottom - height, width: BIN_PIXELS - 1, height, rx: 1 };
    return shape("rect", { class: `bin ${high >= p99 ? "p99" : "p50"}`, ...box });
  });
  const peak = { x: area.left - 6, y: area.top + 7, "text-anchor": "end" };
  const pointed = bins.find(({ left }) => left <= pointerX && pointerX < left + BIN_PIXELS);
  const reading =
    pointed &&
    `${formatCounted(pointed.count, "call")} of ${formatDuration(pointed.low, span.ticks)} ` +
      `to ${formatDuration(pointed.high, span.ticks)}`;
  return {
    shapes: [...bottomAxis(x, area), shape("text", peak, formatCompact(tallest)), ...bars],
    legend: reading
      ? [element("span", "", reading)]
      : [element("span", "key p99", "p99 and slower"), element("span", "", "log scale")],
  };
}

/**
 * @param {string} id Of an SVG element, which is drawn again when it is resized or pointed at.
 * @param {Draw} draw
 * @returns {(view: View) => void}
 */
function chart(id, draw) {
  const svg = byId(id);
  /** @type {View?} */
  let view = null;
  let pointerX = NaN;

  /** Draws the latest view. */
  function redraw() {
    const { width, height } = svg.getBoundingClientRect();
    const area = { left: 48, right: width - 22, top: 10, bottom: height - 19 };
    const drawn = view && view.chosen && view.chosen.count > 0 && area.right > area.left
      ? draw(view, view.chosen, area, pointerX)
      : { shapes: [], legend: [] };
    fill(svg, ...drawn.shapes);
    fill(byId(`${id}-legend`), ...drawn.legend);
  }

  for (const type of /** @type {const} */ (["pointermove", "pointerleave"])) {
    svg.addEventListener(type, ({ clientX }) => {
      pointerX = type === "pointermove" ? clientX - svg.getBoundingClientRect().left : NaN;
      redraw();
    });
  }
  addEventListener("resize", redraw);
  return (latest) => {
    view = latest;
    redraw();
  };
}

/**
 * @param {View} view
 * @returns {string | false} Why there is no latency to draw.
 */
function explainEmpty({ chosen }) {
  if (!chosen) return "Choose a function in the table.";
  if (chosen.count === 0 && chosen.muted_ms !== null) {
    return `It has been muted since ${formatClock(chosen.muted_ms)}.`;
  }
  if (chosen.count === 0) return "None of its calls ended in this time.";
  if (chosen.series.length > 0) return false;
  if (chosen.series_refused) return `This needs a second reading, but ${chosen.series_refused}.`;
  return "Reading the trace…";
}

/** @returns {(view: View) => void} */
export function chosenPanel() {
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
