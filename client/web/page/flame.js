/** The flame graph, callers on top. xrayctl sends the frames that are wide enough to see. */

import { byId, element, fill, scrollWithin, syncList } from "./dom.js";
import { formatCounted, formatDuration, formatPercent } from "./format.js";
import { nameLabel } from "./name.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Frame} Frame */

/**
 * @typedef {object} Box
 * @property {string} id
 * @property {string} name
 * @property {"trail" | "frame" | "rest"} kind Above the zoom, within it, or narrow frames together.
 * @property {number} row
 * @property {number} left From 0 to 1, as is the width.
 * @property {number} width
 * @property {Frame} [frame]
 */

const HINT = "Width is time, and callers are on top. Click a frame to zoom.";
const LABEL_MIN_WIDTH = 0.025;
const REST_MIN_WIDTH = 0.002;

/**
 * @param {string} name
 * @returns {number} A warm hue that the name always gets.
 */
function hueOf(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  return 12 + (hash % 34);
}

/**
 * @param {Frame[]} frames
 * @returns {Map<string?, Frame[]>} By parent, in the order of their names, which holds still.
 */
function groupChildren(frames) {
  const children = new Map();
  for (const frame of [...frames].sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (!children.has(frame.parent)) children.set(frame.parent, []);
    children.get(frame.parent).push(frame);
  }
  return children;
}

/**
 * @param {View["flame"]} flame
 * @returns {Box[]}
 */
function layOut({ trail, value, frames }) {
  const children = groupChildren(frames);
  /** @type {Box[]} */
  const boxes = [{ id: "", name: "all" }, ...trail].map((step, row) => ({
    ...step,
    kind: "trail",
    row,
    left: 0,
    width: 1,
  }));

  /**
   * @param {string?} parent
   * @param {number} row
   * @param {number} left
   * @param {number} right Where the parent's callees end, and its self time begins.
   */
  function place(parent, row, left, right) {
    for (const frame of children.get(parent) || []) {
      const width = frame.value / value;
      boxes.push({ id: frame.id, name: frame.name, kind: "frame", row, left, width, frame });
      place(frame.id, row + 1, left, left + width - frame.self / value);
      left += width;
    }
    if (right - left >= REST_MIN_WIDTH) {
      const name = "narrower or deeper frames";
      boxes.push({ id: `rest-${parent}`, name, kind: "rest", row, left, width: right - left });
    }
  }

  place(null, boxes.length, 0, 1);
  return boxes;
}

/**
 * @param {Box} box
 * @param {View} view
 * @returns {string}
 */
function describe({ name, frame }, { flame, source, span }) {
  if (!frame) return name;
  return [
    name,
    `${formatDuration(frame.value, span.ticks)} (${formatPercent(frame.value, flame.value)})`,
    `${source.filter ? "self or filtered out" : "self"} ${formatDuration(frame.self, span.ticks)}`,
    formatCounted(frame.count, "call") + (frame.muted ? ", then muted" : ""),
  ].join(" · ");
}

/**
 * @param {HTMLElement} button
 * @param {Box} box
 * @param {View} view
 */
function update(button, box, view) {
  const { frame, kind, left, name, row, width } = box;
  const current = frame && view.chosen && frame.function === view.chosen.id;
  button.className = frame && frame.muted ? `${kind} muted` : kind;
  button.title = describe(box, view);
  button.setAttribute("aria-label", button.title);
  button.dataset.function = frame ? frame.function : "";
  button.tabIndex = (current || width >= LABEL_MIN_WIDTH) && kind !== "rest" ? 0 : -1;
  button.setAttribute("aria-current", String(Boolean(current)));
  button.style.left = `${100 * left}%`;
  button.style.width = `${100 * width}%`;
  button.style.setProperty("--row", String(row));
  fill(button, width >= LABEL_MIN_WIDTH && nameLabel(name, ""));
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View) => void}
 */
export function flamePanel(navigate) {
  const graph = byId("flame");
  let current = "";

  /** The line above the graph has the values of the frame that is pointed at, or has the focus. */
  function showValues() {
    const frame = graph.querySelector(":focus-visible") || graph.querySelector(":hover");
    fill(byId("flame-hint"), frame instanceof HTMLElement ? frame.title : HINT);
  }

  /**
   * @param {Box} box
   * @returns {HTMLElement}
   */
  function create({ id, name, kind }) {
    const button = element("button");
    button.style.setProperty("--hue", String(hueOf(name)));
    button.addEventListener("click", () => {
      const chosen = button.dataset.function;
      if (chosen) navigate({ zoom: id, function: chosen, calls: "chosen", search: "" });
      else if (kind !== "rest") navigate({ zoom: id });
    });
    return button;
  }

  for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) {
    graph.addEventListener(type, showValues);
  }
  byId("flame-reset").addEventListener("click", () => {
    if (graph.firstChild instanceof HTMLElement) graph.firstChild.focus();
    navigate({ zoom: "" });
  });

  return (view) => {
    const boxes = view.flame.value > 0 ? layOut(view.flame) : [];
    graph.style.setProperty("--rows", String(Math.max(0, ...boxes.map(({ row }) => row + 1))));
    syncList(graph, boxes, create, (button, box) => update(button, box, view));
    byId("flame-reset").hidden = !view.flame.zoom;
    const chosen = view.chosen ? view.chosen.id : "";
    if (chosen !== current) scrollWithin(byId("flame-scroll"), "[aria-current=true]");
    current = chosen;
    showValues();
    fill(byId("flame-empty"), boxes.length === 0 && "No call paths in this time.");
  };
}
