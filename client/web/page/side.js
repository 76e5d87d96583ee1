/** The side of the page: the source, the totals, and the processes to choose from. */

import { byId, element, fact, fill, syncList, titled } from "./dom.js";
import { formatClock, formatCompact, formatCount, formatSpan } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Process} Process */

/**
 * @param {string} text
 * @param {string} [tone]
 */
export function showStatus(text, tone = "") {
  fill(byId("status"), text);
  byId("status").className = tone;
}

/**
 * @param {View} view
 * @param {Query} query
 */
function renderSource({ source }, { until }) {
  fill(titled(byId("source"), source.label), source.label);
  if (source.state === "disconnected") showStatus("Reconnecting", "bad");
  else if (until) showStatus(`Paused at ${formatClock(until)}`);
  else if (source.state === "finished") showStatus("Finished");
  else showStatus(source.timed ? "Live" : "Reading", "good");
}

/**
 * @param {number} records
 * @param {number} calls
 * @param {(count: number) => string} format
 * @returns {string} Both with their units, if there are both: they do not add up.
 */
function formatLost(records, calls, format) {
  return records && calls
    ? `${format(records)} records, ${format(calls)} calls`
    : format(records || calls);
}

/** @param {View} view */
function renderTotals({ source, span, losses }) {
  const records = losses.reduce((sum, loss) => sum + loss.lost_records, 0);
  const calls = losses.reduce((sum, loss) => sum + loss.lost_calls, 0);
  const uncounted = losses.some((loss) => loss.uncounted);
  const counted = formatLost(records, calls, formatCount) + (uncounted ? "+" : "");
  fill(
    byId("totals"),
    source.timed && fact("Covering", formatSpan(span.end_ms - span.start_ms)),
    fact("Calls", formatCount(span.calls)),
    fact("Functions", formatCount(span.functions)),
    fact("Events", formatCount(span.events)),
    fact("Lost", uncounted && !records && !calls ? "some" : counted, losses.length ? "bad" : "")
  );
}

/**
 * @param {Process} process
 * @returns {import("./dom.js").Child[]}
 */
function describeProcess(process) {
  const { name, host, pid, state, replayed, calls, gaps, muted } = process;
  const counted = formatLost(process.lost_records, process.lost_calls, formatCompact);
  const lost = process.lost_records || process.lost_calls ? counted : "some";
  const place = host ? `${host} · ${pid}` : `pid ${pid}`;
  return [
    titled(element("b", "clip", name), name),
    element("small", "", `${place} · ${formatCompact(calls)} ${calls === 1 ? "call" : "calls"}`),
    replayed && element("span", "badge", "replayed"),
    state !== "started" && element("span", state === "died" ? "badge bad" : "badge", state),
    gaps > 0 && element("span", "badge bad", `${lost} lost`),
    muted > 0 && element("span", "badge warn", `${formatCount(muted)} muted`),
  ];
}

/**
 * @param {Process} a
 * @param {Process} b
 * @returns {number} Running ones first, in an order that holds still.
 */
function compareProcesses(a, b) {
  return (
    Number(b.state === "started") - Number(a.state === "started") ||
    (a.host || "").localeCompare(b.host || "") ||
    a.name.localeCompare(b.name) ||
    a.pid - b.pid
  );
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function sidePanel(navigate) {
  /**
   * @param {{id: string}} choice
   * @returns {HTMLElement}
   */
  function create({ id }) {
    const button = element("button");
    button.addEventListener("click", () => navigate({ process: id, offset: 0, zoom: "" }));
    return button;
  }

  return (view, query) => {
    const { count, rows } = view.processes;
    const choices = [
      { id: "", content: [element("b", "", `All processes (${formatCount(count)})`)] },
      ...[...rows].sort(compareProcesses).map((p) => ({ id: p.id, content: describeProcess(p) })),
    ];
    renderSource(view, query);
    renderTotals(view);
    syncList(byId("processes"), choices, create, (button, { id, content }) => {
      button.setAttribute("aria-pressed", String(id === query.process));
      fill(button, ...content);
    });
    const more = count - rows.length;
    fill(byId("processes-more"), more > 0 && `${formatCount(more)} quieter ones are not listed.`);
  };
}
