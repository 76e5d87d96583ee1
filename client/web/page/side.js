/** The side of the page: the source, the totals, and the processes to choose from. */

import { byId, element, fact, fill, syncList, titled } from "./dom.js";
import { formatCompact, formatCount, formatCounted, formatSpan } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Process} Process */

/**
 * A process that `died` only said no goodbye, as after SIGTERM or _exit().
 *
 * @type {Record<string, string>}
 */
const STATES = { died: "ended", disconnected: "no longer traced" };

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
function renderTotals({ gaps, source, span, losses, muted }) {
  const records = losses.reduce((sum, loss) => sum + loss.lost_records, 0);
  const calls = losses.reduce((sum, loss) => sum + loss.lost_calls, 0);
  const isAway = source.state === "disconnected" || source.state === "stalled";
  const uncounted =
    isAway || losses.some((loss) => loss.uncounted) || (gaps.length > 0 && losses.length === 0);
  const counted = formatLost(records, calls, formatCount) + (uncounted ? "+" : "");
  const isBad = uncounted || losses.length > 0;
  fill(
    byId("totals"),
    !span.ticks && fact("Covering", formatSpan(span.end_ms - span.start_ms)),
    fact("Calls", formatCount(span.calls)),
    fact("Functions", formatCount(span.functions)),
    !source.filter && fact("Events", formatCount(span.events)),
    fact("Lost", uncounted && !records && !calls ? "unknown" : counted, isBad ? "bad" : ""),
    muted.count > 0 && fact("Muted", formatCounted(muted.count, "function"), "warn"),
    span.unix_time && fact("Times in", new Date().toTimeString().slice(9, 17))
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
    state !== "started" && !replayed && element("span", "badge", STATES[state] || state),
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
    const chosen = rows.some(({ id }) => id === query.process) ? query.process : "";
    fill(titled(byId("source"), view.source.label), view.source.label);
    renderTotals(view);
    syncList(byId("processes"), choices, create, (button, { id, content }) => {
      button.setAttribute("aria-pressed", String(id === chosen));
      fill(button, ...content);
    });
    const more = count - rows.length;
    fill(byId("processes-more"), more > 0 && `${formatCount(more)} quieter ones are not listed.`);
  };
}
