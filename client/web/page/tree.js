/** Where one call's time went: a bar for each call path, and its events where they happened. */

import { element, titled } from "./dom.js";
import { formatCount, formatCounted, formatDuration } from "./format.js";

/** @typedef {import("./api.js").Call} Call */
/** @typedef {import("./api.js").Callee} Callee */
/** @typedef {import("./api.js").Waits} Waits */
/** @typedef {(event: import("./api.js").CallEvent) => HTMLElement} DrawEvent */

/** A callee with less of the call's time is folded away, unless it leads to an event. */
const SHOWN_SHARE = 0.01;
const INDENTED_LEVELS = 12;
const STATES = {
  running: "running",
  blocked: "blocked",
  preempted: "waiting for a CPU",
  unknown: "off CPU",
};

/**
 * @param {number} total
 * @param {Waits?} waits
 * @returns {[state: keyof STATES, ns: number][]} None if they are unknown.
 */
function split(total, waits) {
  if (!waits) return [];
  /** @type {[keyof STATES, number][]} */
  const parts = [
    ["running", Math.max(total - waits.blocked - waits.preempted - waits.unsplit, 0)],
    ["blocked", waits.blocked],
    ["preempted", waits.preempted],
  ];
  if (waits.unsplit > 0) parts.push(["unknown", waits.unsplit]);
  return parts;
}

/**
 * @param {Call} call
 * @param {boolean} ticks
 * @returns {HTMLElement} The call's own times, which are also the key to the colours.
 */
export function stateLegend({ duration, waits }, ticks) {
  const keys = split(duration, waits).map(([state, ns]) =>
    element("span", `key ${state}`, `${STATES[state]} ${formatDuration(ns, ticks)} `)
  );
  const unknown = !waits && element("span", "key unknown", "running or waiting: not measured");
  return element("div", "legend", ...keys, unknown);
}

/**
 * @param {Call} call
 * @returns {{callees: Map<number?, number[]>, logs: Set<number?>}} Indexes by their caller's, and
 *     those that lead to an event.
 */
function relate({ callees: all, events }) {
  const callees = new Map();
  const logs = new Set(events.map((event) => event.callee));
  for (let index = all.length - 1; index >= 0; index--) {
    const { parent } = all[index];
    if (!callees.has(parent)) callees.set(parent, []);
    callees.get(parent).unshift(index);
    if (logs.has(index)) logs.add(parent);
  }
  return { callees, logs };
}

/**
 * @param {Call} call
 * @param {boolean} ticks
 * @param {DrawEvent} drawEvent
 * @returns {HTMLElement}
 */
export function callTree(call, ticks, drawEvent) {
  const { callees, logs } = relate(call);

  /** @type {(made: HTMLElement, level: number) => HTMLElement} */
  function indented(made, level) {
    made.style.setProperty("--level", String(Math.min(level, INDENTED_LEVELS)));
    return made;
  }

  /** @type {(node: Omit<Callee, "parent">, level: number, index: number?) => HTMLElement} */
  function row({ name, count, total, self, waits, muted }, level, index) {
    const hidden = call.muted_callees.filter(({ parent }) => parent === index);
    const names = hidden.map((callee) => callee.name).join(", ");
    const states = split(total, waits).filter(([, ns]) => ns > 0);
    const parts = (states.length ? states : [["unknown", total]]).map(([state, ns]) => {
      const part = element("i", String(state));
      part.style.width = `${(100 * Number(ns)) / (call.duration || 1)}%`;
      return part;
    });
    const words = states.map(([state, ns]) => `${STATES[state]} ${formatDuration(ns, ticks)}`);
    const bar = titled(element("span", "meter", ...parts), words.join(", "));
    bar.setAttribute("role", "img");
    const label = element(
      "span",
      "label",
      titled(element("span", "code", name), name),
      count > 1 && element("span", "faint", ` ×${formatCount(count)}`),
      muted && element("span", "badge warn", "muted"),
      hidden.length > 0 &&
        titled(element("span", "badge warn", `with ${formatCount(hidden.length)} muted`), names),
      callees.has(index) &&
        self >= call.duration * SHOWN_SHARE &&
        element("span", "faint", ` self ${formatDuration(self, ticks)}`)
    );
    const time = element("b", "", ` ${formatDuration(total, ticks)}`);
    return indented(element("div", "node", label, bar, time), level);
  }

  /** @type {(index: number, level: number) => HTMLElement[]} */
  const branch = (index, level) => [
    row(call.callees[index], level, index),
    ...inside(index, level + 1),
  ];

  /** @type {(indexes: number[], level: number) => HTMLElement} */
  function folded(indexes, level) {
    const ns = indexes.reduce((sum, index) => sum + call.callees[index].total, 0);
    const count = formatCounted(indexes.length, "callee");
    const summary = element("summary", "faint", `${count} under 1%: ${formatDuration(ns, ticks)}`);
    const rows = indexes.flatMap((index) => branch(index, level));
    return element("details", "folded", indented(summary, level), ...rows);
  }

  /** @type {(parent: number?, level: number) => HTMLElement[]} */
  function inside(parent, level) {
    /** @type {(index: number) => boolean} */
    const isLarge = (index) => call.callees[index].total >= call.duration * SHOWN_SHARE;
    const own = callees.get(parent) || [];
    const foldsAny = parent === null || isLarge(parent) || logs.has(parent);
    const small = new Set(own.filter((index) => foldsAny && !isLarge(index) && !logs.has(index)));
    const steps = [
      ...call.events
        .filter((event) => event.callee === parent)
        .map((event) => ({ at: event.callees_before, rows: [indented(drawEvent(event), level)] })),
      ...own.filter((index) => !small.has(index)).map((at) => ({ at, rows: branch(at, level) })),
    ];
    const rows = steps.sort((a, b) => a.at - b.at).flatMap((step) => step.rows);
    return small.size > 0 ? [...rows, folded([...small], level)] : rows;
  }

  const root = { ...call, count: 1, total: call.duration, muted: false };
  return element("div", "tree", row(root, 0, null), ...inside(null, 1));
}
