/** The slowest calls and those still running. One of them is open. */

import { savedCallUrl } from "./api.js";
import { fillEntry } from "./call.js";
import { byId, element, fill, onChoice, scrollWithin, showChoice, syncList } from "./dom.js";
import { formatCounted, formatStretch, formatTime } from "./format.js";
import { nameLabel } from "./name.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Span} Span */
/** @typedef {import("./api.js").Call} Call */
/** @typedef {import("./api.js").Navigate} Navigate */

/**
 * @param {{time: string, time_ms: number?}} moment
 * @param {Span} span
 * @returns {string}
 */
export function timeOf({ time, time_ms: ms }, span) {
  return ms === null ? time : formatTime(ms, span, span.end_ms - span.start_ms < 1000 ? 6 : 3);
}

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string} The time that the lists of calls and events cover.
 */
export function listedTime({ moment, source }, query) {
  if (query.moment) return moment.length > 0 ? "at this moment" : "kept from that moment";
  return source.timed ? "in this time" : "in this trace";
}

/**
 * @param {string} id Of the list's element.
 * @param {Navigate} navigate
 * @returns {(calls: Call[], view: View, query: Query) => void}
 */
function callList(id, navigate) {
  const list = byId(id);
  let wasOpen = "";

  /** @type {(call: Call) => HTMLElement} */
  function create(call) {
    const summary = element("summary");
    summary.addEventListener("click", (event) => {
      event.preventDefault();
      navigate({ call: summary.matches("[open] > *") ? "none" : call.id }, false);
    });
    return element("details", "call", summary, element("div", "explanation"));
  }

  list.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) navigate({ call: target.value });
  });

  return (calls, view, query) => {
    const { open, running, span } = view;
    const openId = open ? open.call.id : query.call;
    syncList(list, calls, create, (entry, call) => {
      entry.toggleAttribute("open", call.id === openId);
      fillEntry(entry, call, {
        time: timeOf(call, span),
        hasEnded: id === "running" && !running.some((other) => other.id === call.id),
        savedUrl: savedCallUrl(query, call.id),
        ...(open && { callers: open.callers, holders: open.holders }),
      });
    });
    if (openId !== wasOpen && list.parentElement) {
      scrollWithin(list.parentElement, ".call[open] > summary");
    }
    wasOpen = openId;
  };
}

/**
 * A live list must not move under its reader. So nothing changes above the open call, and nothing
 * at all while the list is pointed at.
 *
 * @param {Call[]} shown
 * @param {Call[]} latest
 * @param {string} openId
 * @returns {Call[]}
 */
function keepStill(shown, latest, openId) {
  const at = shown.findIndex(({ id }) => id === openId);
  if (at < 0 && latest.some(({ id }) => id === openId)) return latest;
  if (shown.length > 0 && document.querySelector("#calls:hover, #calls :focus-visible")) {
    return shown;
  }
  if (at < 0) return latest;
  const fixed = shown.slice(0, at + 1);
  const isBelow = (/** @type {Call} */ call) =>
    call.duration <= shown[at].duration && !fixed.some(({ id }) => id === call.id);
  return [...fixed, ...latest.filter(isBelow)];
}

/**
 * @param {Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function callsPanel(navigate) {
  const render = callList("calls", navigate);
  /** @type {Call[]} */
  let shown = [];
  let subject = "";
  onChoice("calls-of", (calls) => navigate({ calls }));
  byId("moment").addEventListener("click", () => {
    byId("latency").focus({ preventScroll: true });
    navigate({ moment: 0 });
  });
  byId("calls-newer").addEventListener("click", () => navigate({ call: "" }));

  return (view, query) => {
    const { calls, chosen, moment, open, source, span } = view;
    const isExtra = open && !open.was_running && !calls.some(({ id }) => id === open.call.id);
    const latest = open && isExtra ? [...calls, open.call] : [...calls];
    latest.sort((a, b) => b.duration - a.duration);
    const { filter, window, until, process } = query;
    const whose = query.calls === "chosen" && chosen && chosen.id;
    const asked = JSON.stringify([filter, window, until, process, query.moment, whose]);
    const isLive = source.timed && asked === subject && query.call;
    shown = isLive ? keepStill(shown, latest, query.call) : latest;
    subject = asked;
    render(shown, view, query);

    const read = shown.find(({ id }) => id === query.call);
    const slower = calls.filter(
      (call) => read && call.duration > read.duration && !shown.some(({ id }) => id === call.id)
    );
    byId("calls-newer").hidden = slower.length === 0;
    fill(byId("calls-newer"), `Show ${formatCounted(slower.length, "slower call")}`);
    showChoice("calls-of", query.calls);
    fill(byId("calls-of-chosen"), chosen ? nameLabel(chosen.name) : "Chosen function");
    byId("moment").hidden = !query.moment;
    fill(byId("moment"), `${moment.length > 0 ? formatStretch(moment[0], span) : "A moment"} ×`);
    byId("calls-gone").hidden = Boolean(open || read) || ["", "none"].includes(query.call);
    fill(byId("calls-empty"), shown.length === 0 && `No calls ${listedTime(view, query)}.`);
  };
}

/**
 * @param {Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function runningPanel(navigate) {
  const render = callList("running", navigate);
  return (view, query) => {
    const { open, source } = view;
    // The open one keeps its place, also when it has ended.
    const held = open && open.was_running ? [open.call] : [];
    const shown = view.running.filter(({ id }) => !held.some((call) => call.id === id));
    const entries = [...byId("running").children];
    const place = entries.findIndex((entry) => entry.getAttribute("data-id") === query.call);
    shown.splice(Math.max(place, 0), 0, ...held);
    byId("running-card").hidden = shown.length === 0;
    const filtered = source.filter === source.first_filter ? "" : ", whatever the filter";
    fill(byId("running-hint"), `Calls that have lasted a second${filtered}`);
    render(shown, view, query);
  };
}
