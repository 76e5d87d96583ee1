/** A chart whose values are read with the pointer or the arrow keys. */

import { byId, fill } from "./dom.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {{left: number, right: number, top: number, bottom: number}} Area */

/**
 * @typedef {object} Drawing
 * @property {import("./dom.js").Child[]} shapes
 * @property {HTMLElement[]} legend
 * @property {number[]} stops The x of each value, from left to right.
 * @property {number[]} [heights] If given, the pointer goes to the highest value near it.
 * @property {() => void} [pick] What a click on the value that is pointed at does.
 */

/**
 * @typedef {(view: View, area: Area, pointerX: number) => Drawing} Draw `pointerX` is NaN unless
 *     something is pointed at.
 */

const REACH_PIXELS = 4;

/** @type {Drawing} */
export const NOTHING = { shapes: [], legend: [], stops: [] };

/**
 * @param {number[]} stops
 * @param {number} x
 * @returns {number} An index, or -1 if `x` is NaN.
 */
export function nearest(stops, x) {
  const distances = stops.map((stop) => Math.abs(stop - x));
  return distances.indexOf(Math.min(...distances));
}

/**
 * Many values may share a pixel, and whoever points beside a spike means the spike.
 *
 * @param {Drawing} drawing
 * @param {number} x
 * @returns {number}
 */
function attract({ stops, heights }, x) {
  if (!heights) return x;
  const near = [...stops.keys()].filter((at) => Math.abs(stops[at] - x) <= REACH_PIXELS);
  return near.length > 0 ? stops[near.sort((a, b) => heights[b] - heights[a])[0]] : x;
}

/**
 * @param {string} id Of an SVG element, which is drawn again when it is resized or pointed at.
 * @param {Draw} draw
 * @returns {(view: View) => void}
 */
export function chart(id, draw) {
  const svg = byId(id);
  /** @type {View?} */
  let view = null;
  let pointerX = NaN;
  let drawn = NOTHING;

  /** @param {number} x */
  function point(x) {
    const { width, height } = svg.getBoundingClientRect();
    const area = { left: 48, right: width - 26, top: 10, bottom: height - 19 };
    pointerX = x;
    drawn = view && area.right > area.left ? draw(view, area, x) : NOTHING;
    fill(svg, ...drawn.shapes);
    fill(byId(`${id}-legend`), ...drawn.legend);
  }

  /** @param {MouseEvent} event */
  const follow = ({ clientX }) => point(attract(drawn, clientX - svg.getBoundingClientRect().left));
  svg.addEventListener("pointermove", follow);
  svg.addEventListener("pointerleave", () => point(NaN));
  svg.addEventListener("click", (event) => {
    follow(event);
    if (drawn.pick) drawn.pick();
  });
  svg.addEventListener("focus", () => point(pointerX || Math.max(0, ...drawn.stops) || NaN));
  svg.addEventListener("blur", () => point(NaN));
  svg.addEventListener("keydown", (event) => {
    const { stops, pick } = drawn;
    const at = nearest(stops, pointerX);
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: stops.length - 1 };
    const to = moves[/** @type {keyof moves} */ (event.key)];
    if (event.key === "Enter" && pick) pick();
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    point(stops[Math.max(to, 0)] || pointerX);
  });
  new ResizeObserver(() => point(pointerX)).observe(svg);
  return (latest) => {
    view = latest;
    point(pointerX);
  };
}
