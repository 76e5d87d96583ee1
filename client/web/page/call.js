/** One call: a line that opens to its stack, its values and its tree. */

import { element, fill } from "./dom.js";
import { formatCounted, formatDuration } from "./format.js";
import { nameLabel } from "./name.js";
import { callLink, callTree, stateLegend } from "./tree.js";

/** @typedef {import("./api.js").Call} Call */

/**
 * @typedef {object} Setting What the page around a call adds to it.
 * @property {string} time When it began.
 * @property {boolean} [hasEnded] It is listed as running, and no longer is.
 * @property {Array<string?>} [callers] For each function of its stack, its call's id if kept.
 * @property {Array<string?>} [holders] The same for the other thread of each of its causes.
 * @property {string} [savedUrl] Where it can be had as a page.
 */

/**
 * @param {import("./api.js").LoggedEvent} event
 * @param {string} time
 * @returns {HTMLElement}
 */
export function eventLine({ type, text, omitted_bytes: omitted }, time) {
  const note = omitted > 0 ? ` … ${formatCounted(omitted, "more byte")}` : !text && "empty";
  return element(
    "div",
    "event",
    element("time", "", time),
    type !== null && element("span", "badge clip", type),
    element("span", "code", text, note && element("span", "faint", note))
  );
}

/**
 * @param {string} decimal
 * @returns {string}
 */
function formatArgument(decimal) {
  return decimal.length > 1 ? `${decimal} (0x${BigInt(decimal).toString(16)})` : decimal;
}

/**
 * The separators are text, so that they are copied too.
 *
 * @param {import("./dom.js").Child[]} steps
 * @returns {HTMLElement}
 */
function chain(steps) {
  const parts = steps.filter(Boolean).flatMap((step) => [element("span", "faint", " > "), step]);
  return element("div", "code stack", ...parts.slice(1));
}

/**
 * @param {Call} call
 * @param {Setting} setting
 * @returns {HTMLElement[]}
 */
function callDetails(call, { callers = [], holders = [], savedUrl }) {
  const { ticks } = call;
  const list = element("dl");
  /** @type {(name: string, ...content: import("./dom.js").Child[]) => void} */
  const add = (name, ...content) =>
    list.append(element("dt", "", name), element("dd", "", ...content));
  const omitted = call.callers_omitted > 0 && formatCounted(call.callers_omitted, "more caller");
  const stack = call.stack.map((name, depth) => callLink(name, callers[depth]));
  add("Stack", chain([omitted, ...stack, element("b", "", call.name)]));
  if (call.inside.length > 0) {
    const steps = call.inside.map(({ name, age }) => `${name} (${formatDuration(age, ticks)})`);
    add("Now in", chain(steps));
  }
  if (call.args.length > 0) {
    add("Argument", element("span", "code", call.args.map(formatArgument).join(", ")));
  }
  if (call.captured.length > 0) {
    add("Captured", ...call.captured.map((line) => element("div", "code", line)));
  }
  add("Where", call.origin);
  add("Time", stateLegend(call, ticks));
  const notes = [
    call.events_omitted > 0 && `It logged ${formatCounted(call.events_omitted, "more event")}.`,
    call.tree === "partial" && "Some callees are left out, and count in their callers’ totals.",
    call.tree === "absent" && "This source gives no callees.",
  ];
  /** @type {import("./tree.js").DrawEvent} */
  const drawEvent = (event) => eventLine(event, `+${formatDuration(event.offset, ticks)}`);
  const save = Object.assign(element("a", "", "Save as a page"), {
    href: savedUrl,
    download: `${call.name.replace(/\W+/g, "-").slice(0, 60)}.html`,
  });
  return [
    list,
    callTree(call, ticks, drawEvent, holders),
    ...notes.flatMap((note) => (note ? [element("p", "faint", note)] : [])),
    ...(savedUrl ? [save] : []),
  ];
}

/**
 * Only an open call's tree is built.
 *
 * @param {HTMLElement} entry
 * @param {Call} call
 * @param {Setting} setting
 */
export function fillEntry(entry, call, setting) {
  const [summary, body] = entry.children;
  const args = call.args.length > 0 && ` ← ${call.args.join(", ")}`;
  const place = call.inside.length > 0 && `in ${call.inside[call.inside.length - 1].name}`;
  const clue = place || call.captured.join(", ") || (call.events.length > 0 && call.events[0].text);
  fill(
    summary,
    element("b", "", (call.at_least ? "≥ " : "") + formatDuration(call.duration, call.ticks)),
    element("span", "title code", nameLabel(call.name), args && element("span", "clip", args)),
    Boolean(setting.hasEnded) && element("span", "badge", "ended"),
    !["return", "running"].includes(call.end) && element("span", "badge", call.end),
    element("span", "clue code clip faint", clue),
    element("time", "", setting.time)
  );
  // A running call changes, and a caller may end later, but not while the reader is inside it.
  if (!entry.hasAttribute("open")) fill(body);
  else if (!body.querySelector("[open], :focus")) fill(body, ...callDetails(call, setting));
}
