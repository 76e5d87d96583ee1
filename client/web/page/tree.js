/** Where one call's time went: a bar for each call path, with its waits, samples and events. */

import { element, titled } from "./dom.js";
import { formatCount, formatCounted, formatDuration } from "./format.js";
import { nameLabel } from "./name.js";

/** @typedef {import("./api.js").Call} Call */
/** @typedef {import("./api.js").Callee} Callee */
/** @typedef {import("./api.js").Waits} Waits */
/** @typedef {(event: import("./api.js").CallEvent) => HTMLElement} DrawEvent */

/** A callee with less of the call's time is folded away, unless it leads to an event or a value. */
const SHOWN_SHARE = 0.01;
/** A row that lies deeper says by how much. */
const INDENTED_LEVELS = 12;
const STATES = {
  running: "running",
  blocked: "blocked",
  preempted: "waiting for a CPU",
  unknown: "off CPU",
};

/**
 * @param {string} text
 * @param {string?} [id]
 * @returns {HTMLElement | string} A button that opens that call, if there is one.
 */
export function callLink(text, id) {
  if (!id) return text;
  return Object.assign(element("button", "link", text), { value: id, title: "Open that call" });
}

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
 *     those that lead to an event or a value.
 */
function relate({ callees: all, events }) {
  const callees = new Map();
  const logs = new Set(events.map((event) => event.callee));
  for (let index = all.length - 1; index >= 0; index--) {
    const { parent } = all[index];
    if (!callees.has(parent)) callees.set(parent, []);
    callees.get(parent).unshift(index);
    if (all[index].values) logs.add(index);
    if (logs.has(index)) logs.add(parent);
  }
  return { callees, logs };
}

/**
 * @param {Call} call
 * @param {boolean} ticks
 * @param {DrawEvent} drawEvent
 * @param {Array<string?>} holders For each cause, the id of the other thread's call if it is kept.
 * @returns {HTMLElement}
 */
export function callTree(call, ticks, drawEvent, holders) {
  const { callees, logs } = relate(call);
  const selfWords = call.tree === "partial" ? "self at most" : "self";

  /** @type {(made: HTMLElement, level: number) => HTMLElement} */
  function indented(made, level) {
    made.style.setProperty("--level", String(Math.min(level, INDENTED_LEVELS)));
    const deeper = level - INDENTED_LEVELS;
    if (deeper > 0) made.style.setProperty("--deeper", `"+${deeper}"`);
    return made;
  }

  /** @type {(className: string, ns: number) => HTMLElement} */
  function part(className, ns) {
    const made = element("i", className);
    made.style.width = `${(100 * ns) / (call.duration || 1)}%`;
    return made;
  }

  /** @type {(callee: number?, level: number) => HTMLElement[]} */
  function causeRows(callee, level) {
    return call.causes.flatMap((cause, index) => {
      if (cause.callee !== callee || cause.total < call.duration * SHOWN_SHARE) return [];
      const lines = `waited ${cause.text}\n${cause.others}`.trim();
      const link = holders[index] && element("div", "", callLink("Open its call", holders[index]));
      const label = element("span", "label", lines, link);
      const bar = element("span", "meter", part("blocked", cause.total));
      const time = element("b", "", ` ${formatDuration(cause.total, ticks)}`);
      return [indented(element("div", "node cause", label, bar, time), level)];
    });
  }

  /** @type {(callee: number?, parent: number?, level: number) => HTMLElement[]} */
  function sampledRows(callee, parent, level) {
    return call.sampled.flatMap((sample, index) => {
      const { name, library, total } = sample;
      const isHere = sample.callee === callee && sample.parent === parent;
      if (!isHere || total < call.duration * SHOWN_SHARE) return [];
      const note = element("span", "faint", library ? ` sampled, in ${library}` : " sampled");
      const label = element("span", "label", nameLabel(name), note);
      const bar = element("span", "meter", part("unknown", total));
      const time = element("b", "", ` ~${formatDuration(total, ticks)}`);
      const made = indented(element("div", "node sampled", label, bar, time), level);
      return [made, ...sampledRows(callee, index, level + 1)];
    });
  }

  /** @type {(node: Omit<Callee, "parent">, level: number, index: number?) => HTMLElement} */
  function row(node, level, index) {
    const { name, count, total, self, waits, muted, values, at_least: atLeast } = node;
    const states = split(total, waits).filter(([, ns]) => ns > 0);
    const parts = states.map(([state, ns]) => part(state, ns));
    if (parts.length === 0) parts.push(part("unknown", total));
    const words = states.map(([state, ns]) => `${STATES[state]} ${formatDuration(ns, ticks)}`);
    const bar = titled(element("span", "meter", ...parts), words.join(", "));
    bar.setAttribute("role", "img");
    const label = element(
      "span",
      "label",
      nameLabel(name),
      count > 1 && element("span", "faint", ` ×${formatCount(count)}`),
      muted && element("span", "badge warn", "muted"),
      values !== undefined &&
        element("span", "code", count > 1 ? `${values} (of the slowest)` : values),
      callees.has(index) &&
        self >= call.duration * SHOWN_SHARE &&
        element("span", "faint", ` ${selfWords} ${formatDuration(self, ticks)}`)
    );
    const time = element("b", "", `${atLeast ? " ≥" : ""} ${formatDuration(total, ticks)}`);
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
    const rows = [
      ...steps.sort((a, b) => a.at - b.at).flatMap((step) => step.rows),
      ...causeRows(parent, level),
      ...sampledRows(parent, null, level),
    ];
    return small.size > 0 ? [...rows, folded([...small], level)] : rows;
  }

  const root = { ...call, count: 1, total: call.duration, muted: false };
  return element("div", "tree", row(root, 0, null), ...inside(null, 1));
}
