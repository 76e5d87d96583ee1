/** The slowest calls, each with its stack, argument and events; and the tail of all events. */

import { byId, element, fill, onChoice, showChoice, syncList, titled } from "./dom.js";
import { formatCount, formatCounted, formatDuration } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Call} Call */

/**
 * @param {import("./api.js").LoggedEvent} event
 * @returns {HTMLElement}
 */
function eventLine(event) {
  const { type, text, omitted_bytes: omitted } = event;
  const note = omitted > 0 ? ` … ${formatCounted(omitted, "more byte")}` : !text && "empty";
  return element(
    "div",
    "event",
    element("time", "", event.time),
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
 * @param {Call} call
 * @returns {HTMLElement}
 */
function stackLine({ callers_omitted: omitted, stack, name }) {
  return element(
    "div",
    "code stack",
    omitted > 0 && element("span", "faint", formatCounted(omitted, "more caller")),
    ...stack.map((caller) => element("span", "", caller)),
    element("b", "", name)
  );
}

/**
 * @param {Call} call
 * @param {boolean} ticks
 * @returns {HTMLElement}
 */
function callDetails(call, ticks) {
  const list = element("dl");
  /** @type {(name: string, ...content: import("./dom.js").Child[]) => void} */
  const add = (name, ...content) =>
    list.append(element("dt", "", name), element("dd", "", ...content));
  add("Stack", stackLine(call));
  if (call.args.length > 0) {
    add("Argument", element("span", "code", call.args.map(formatArgument).join(", ")));
  }
  if (call.captured.length > 0) {
    add("Captured", ...call.captured.map((line) => element("div", "code", line)));
  }
  if (call.events.length + call.events_omitted > 0) {
    const more = call.events_omitted > 0 && `and ${formatCount(call.events_omitted)} more`;
    add("Events", ...call.events.map(eventLine), more && element("span", "faint", more));
  }
  add("Self time", formatDuration(call.self, ticks));
  add("Where", call.origin);
  return list;
}

/**
 * @param {Call} call
 * @param {boolean} ticks
 * @returns {HTMLElement}
 */
function callEntry(call, ticks) {
  const title = call.name + (call.args.length > 0 ? ` ← ${call.args.join(", ")}` : "");
  const clue = call.captured.join(", ") || (call.events.length > 0 && call.events[0].text);
  const summary = element(
    "summary",
    "",
    element("b", "", formatDuration(call.duration, ticks)),
    titled(element("span", "title code clip", title), title),
    call.end !== "return" && element("span", "badge", call.end),
    element("span", "clue code clip faint", clue),
    element("time", "", call.time)
  );
  return element("details", "", summary, callDetails(call, ticks));
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: import("./api.js").Query) => void}
 */
export function callsPanel(navigate) {
  const list = byId("calls");
  let subject = "";
  /** @type {Call[]} */
  let shown = [];
  // The slowest call is open until the reader takes over.
  let touched = false;
  list.addEventListener("click", () => (touched = true));
  onChoice("calls-of", (calls) => navigate({ calls }));

  return ({ calls, chosen, source, span }, query) => {
    const { function: id, process, window: seconds } = query;
    const latest = JSON.stringify([query.calls === "all" || id, process, seconds, source.filter]);
    const fresh = latest !== subject || shown.length === 0;
    // A call that is open stays in the list, so that it does not vanish while it is being read.
    const held = shown.filter(
      (call) =>
        !fresh &&
        touched &&
        list.querySelector(`[data-id="${call.id}"][open]`) &&
        !calls.some((other) => other.id === call.id)
    );
    subject = latest;
    shown = [...calls, ...held].sort((a, b) => b.duration - a.duration);
    syncList(list, shown, (call) => callEntry(call, span.ticks));
    touched = touched && !fresh;
    if (!touched) [...list.children].forEach((call, at) => call.toggleAttribute("open", at === 0));
    showChoice("calls-of", query.calls);
    fill(byId("calls-of-chosen"), chosen ? chosen.name : "Chosen function");
    fill(byId("calls-empty"), shown.length === 0 && "No calls in this time.");
  };
}

/** @returns {(view: View, query: import("./api.js").Query) => void} */
export function eventsPanel() {
  let frozen = "";
  return ({ events, span }, { until, process }) => {
    // xrayctl keeps only the latest events, so it is the page that holds them during a pause.
    if (until && frozen === `${until} ${process}`) return;
    frozen = `${until} ${process}`;
    syncList(byId("events"), events, (event) => {
      const time = event.time.replace(/(\.\d{3})\d+$/, "$1");
      return titled(eventLine({ ...event, time }), event.origin);
    });
    const sampled = span.events > events.length && events.length > 0;
    fill(byId("events-hint"), sampled && `A sample of ${formatCount(span.events)}, newest first`);
    fill(
      byId("events-empty"),
      events.length === 0 && "No events. A program logs them with xrayd_event()."
    );
  };
}
