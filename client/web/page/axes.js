/** What charts have behind their values: axes, and marks for what happened. */

import { shape } from "./dom.js";
import { formatStretch, formatTime } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Stretch} Stretch */
/** @typedef {import("./chart.js").Area} Area */
/** @typedef {import("./scale.js").Scale} Scale */

/**
 * @param {string} className
 * @param {number} x
 * @param {Area} area
 * @param {SVGElement?} title
 * @returns {SVGElement}
 */
export function upright(className, x, { top, bottom }, title) {
  return shape("line", { class: className, x1: x, x2: x, y1: top, y2: bottom }, title);
}

/**
 * @param {Scale} x
 * @param {Area} area
 * @returns {SVGElement[]}
 */
export function bottomAxis(x, { left, right, bottom }) {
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
export function leftAxis(y, { left, right }) {
  return y.ticks.flatMap((value) => [
    shape("line", { class: "grid", x1: left, x2: right, y1: y.at(value), y2: y.at(value) }),
    shape("text", { x: left - 6, y: y.at(value) + 3.5, "text-anchor": "end" }, y.label(value)),
  ]);
}

/**
 * @param {View} view
 * @param {Scale} x
 * @param {Area} area
 * @returns {SVGElement[]} Bands for gaps and the chosen moment, and a line for each muting.
 */
export function incidents({ gaps, moment, muted, span, unwatched }, x, area) {
  const { left, top, bottom } = area;
  /** @type {(className: string, what: string) => (stretch: Stretch) => SVGElement} */
  const band = (className, what) => (stretch) => {
    const from = Math.max(x.at(stretch.start_ms), left);
    const box = { x: from, y: top, width: Math.max(x.at(stretch.end_ms) - from, 2) };
    const title = shape("title", {}, `${what}: ${formatStretch(stretch, span)}`);
    return shape("rect", { class: className, ...box, height: bottom - top }, title);
  };
  const bands = [
    ...unwatched.map(band("unwatched", "Nobody was watching")),
    ...gaps.map(band("loss", "Calls were lost")),
    ...moment.filter(({ end_ms: ms }) => ms > span.start_ms).map(band("moment", "Listed below")),
  ];
  const lines = muted.times_ms
    .filter((ms) => ms >= span.start_ms && ms <= span.end_ms)
    .map((ms) => {
      const title = shape("title", {}, `Functions were muted at ${formatTime(ms, span)}`);
      return upright("muting", x.at(ms), area, title);
    });
  return [...bands, ...lines];
}
