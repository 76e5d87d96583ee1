/** The slowest calls and those still running, each of which opens as a tree; and the events. */

import { byId, element, fill, onChoice, showChoice, syncList, titled } from "./dom.js";
import { formatCount, formatCounted, formatDuration, formatStretch, formatTime } from "./format.js";
import { callTree, stateLegend } from "./tree.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Span} Span */
/** @typedef {import("./api.js").Call} Call */

/**
 * @param {{time: string, time_ms: number?}} moment
 * @param {Span} span
 * @returns {string}
 */
function timeOf({ time, time_ms: ms }, span) {
  return ms === null ? time : formatTime(ms, span, span.end_ms - span.start_ms < 1000 ? 6 : 3);
}

/**
 * @param {import("./api.js").LoggedEvent} event
 * @param {string} time
 * @returns {HTMLElement}
 */
function eventLine({ type, text, omitted_bytes: omitted }, time) {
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
 * @param {boolean} ticks
 * @returns {HTMLElement[]}
 */
function callDetails(call, ticks) {
  const list = element("dl");
  /** @type {(name: string, ...content: import("./dom.js").Child[]) => void} */
  const add = (name, ...content) =>
    list.append(element("dt", "", name), element("dd", "", ...content));
  const omitted = call.callers_omitted > 0 && formatCounted(call.callers_omitted, "more caller");
  add("Stack", chain([omitted, ...call.stack, element("b", "", call.name)]));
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
    call.tree === "partial" && "The call paths with the least time are left out.",
    call.tree === "absent" && "This source gives no callees.",
  ];
  return [
    list,
    callTree(call, ticks, (event) => eventLine(event, `+${formatDuration(event.offset, ticks)}`)),
    ...notes.flatMap((note) => (note ? [element("p", "faint", note)] : [])),
  ];
}

/**
 * Only an open call's tree is built.
 *
 * @param {HTMLElement} entry
 * @param {Call} call
 * @param {boolean} ticks
 * @param {string} time When it began.
 */
export function fillEntry(entry, call, ticks, time) {
  const [summary, body] = entry.children;
  const title = call.name + (call.args.length > 0 ? ` ← ${call.args.join(", ")}` : "");
  const place = call.inside.length > 0 && `in ${call.inside[call.inside.length - 1].name}`;
  const clue = place || call.captured.join(", ") || (call.events.length > 0 && call.events[0].text);
  fill(
    summary,
    element("b", "", formatDuration(call.duration, ticks)),
    titled(element("span", "title code clip", title), title),
    !["return", "running"].includes(call.end) && element("span", "badge", call.end),
    element("span", "clue code clip faint", clue),
    element("time", "", time)
  );
  // A running call changes, but not while the reader is inside it.
  const changes = call.end === "running" && !body.querySelector("[open], :focus");
  if (!entry.hasAttribute("open")) fill(body);
  else if (changes || !body.firstChild) fill(body, ...callDetails(call, ticks));
}

/**
 * @param {(id: string) => void} choose
 * @param {Call} call
 * @returns {HTMLElement}
 */
function createEntry(choose, { id }) {
  const summary = element("summary");
  summary.addEventListener("click", (event) => {
    event.preventDefault();
    choose(summary.matches("[open] > *") ? "none" : id);
  });
  return element("details", "call", summary, element("div", "explanation"));
}

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string} The time that the lists of calls and events cover.
 */
function listedTime({ moment, source }, query) {
  if (query.moment) return moment.length > 0 ? "at this moment" : "kept from that moment";
  return source.timed ? "in this time" : "in this trace";
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function callsPanel(navigate) {
  const create = createEntry.bind(null, (call) => navigate({ call }, false));
  /** @type {Call | undefined} */
  let opened;
  onChoice("calls-of", (calls) => navigate({ calls }));
  byId("moment").addEventListener("click", () => {
    byId("latency").focus({ preventScroll: true });
    navigate({ moment: 0 });
  });

  return (view, query) => {
    const { calls, chosen, moment, span } = view;
    // The call that the reader opened stays, so that it does not vanish while it is being read.
    const held = opened && opened.id === query.call && !calls.some(({ id }) => id === query.call);
    const shown = opened && held ? [...calls, opened] : calls;
    shown.sort((a, b) => b.duration - a.duration);
    opened = query.call ? shown.find(({ id }) => id === query.call) : shown[0];
    syncList(byId("calls"), shown, create, (entry, call) => {
      entry.toggleAttribute("open", call === opened);
      fillEntry(entry, call, span.ticks, timeOf(call, span));
    });
    showChoice("calls-of", query.calls);
    fill(byId("calls-of-chosen"), chosen ? chosen.name : "Chosen function");
    byId("moment").hidden = !query.moment;
    fill(byId("moment"), `${moment.length > 0 ? formatStretch(moment[0], span) : "A moment"} ×`);
    fill(byId("calls-empty"), shown.length === 0 && `No calls ${listedTime(view, query)}.`);
  };
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function runningPanel(navigate) {
  const create = createEntry.bind(null, (call) => navigate({ call }, false));
  return ({ running, span }, query) => {
    byId("running-card").hidden = running.length === 0;
    syncList(byId("running"), running, create, (entry, call) => {
      entry.toggleAttribute("open", call.id === query.call);
      fillEntry(entry, call, span.ticks, timeOf(call, span));
    });
  };
}

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string}
 */
function explainNoEvents(view, query) {
  const time = listedTime(view, query);
  if (view.source.filter) return `No events of matching calls ${time}.`;
  return `No events ${time}.${view.span.events ? "" : " A program logs them with xrayd_event()."}`;
}

/** @returns {(view: View, query: Query) => void} */
export function eventsPanel() {
  return (view, query) => {
    const { events, moment, source, span } = view;
    syncList(byId("events"), events, () => element("div"), (row, event) => {
      fill(titled(row, event.origin), eventLine(event, timeOf(event, span)));
    });
    let hint = span.events > events.length ? `A sample of ${formatCount(span.events)}` : "All";
    if (source.filter) hint = "A sample from matching calls";
    if (moment.length > 0) hint = `A sample from ${formatStretch(moment[0], span)}`;
    fill(byId("events-hint"), events.length > 0 && `${hint}, newest first`);
    fill(byId("events-empty"), events.length === 0 && explainNoEvents(view, query));
  };
}
