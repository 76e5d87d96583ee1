/** The side of the page: the source, the totals, and the processes to choose from. */

import { byId, element, fact, fill, syncList, titled } from "./dom.js";
import {
  formatCompact,
  formatCount,
  formatCounted,
  formatDate,
  formatDuration,
  formatSpan,
  spansDays,
} from "./format.js";
import { groupServices } from "./services.js";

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
function renderTotals({ gaps, source, span, losses, muted, unwatched }) {
  const records = losses.reduce((sum, loss) => sum + loss.lost_records, 0);
  const calls = losses.reduce((sum, loss) => sum + loss.lost_calls, 0);
  const isAway = source.state === "disconnected" || source.state === "stalled";
  const uncounted =
    isAway ||
    source.unread !== null ||
    losses.some((loss) => loss.uncounted) ||
    (gaps.length > 0 && losses.length === 0);
  const unwatchedMs = unwatched.reduce((sum, time) => sum + time.end_ms - time.start_ms, 0);
  const isDated = span.unix_time && !source.timed && span.end_ms > 0;
  const counted = formatLost(records, calls, formatCount) + (uncounted ? "+" : "");
  const isBad = uncounted || losses.length > 0;
  fill(
    byId("totals"),
    isDated && fact(spansDays(span) ? "From" : "Date", formatDate(span.start_ms)),
    isDated && spansDays(span) && fact("To", formatDate(span.end_ms)),
    !span.ticks && fact("Covering", formatSpan(span.end_ms - span.start_ms)),
    unwatchedMs > 0 && fact("Unwatched", formatSpan(unwatchedMs)),
    fact("Calls", formatCount(span.calls)),
    fact("Functions", formatCount(span.functions)),
    !source.filter && fact("Events", formatCount(span.events)),
    fact("Lost", uncounted && !records && !calls ? "unknown" : counted, isBad ? "bad" : ""),
    muted.count > 0 && fact("Muted", formatCounted(muted.count, "function"), "warn"),
    span.unix_time && fact("Times in", new Date().toTimeString().slice(9, 17))
  );
}

/**
 * @param {Process[]} processes One, or all of a service.
 * @param {View} view
 * @returns {import("./dom.js").Child[]} What is wrong with any of them.
 */
function troubleBadges(processes, { hangs }) {
  /** @type {(key: "lost_records" | "lost_calls" | "gaps") => number} */
  const sum = (key) => processes.reduce((total, process) => total + process[key], 0);
  const [records, calls] = [sum("lost_records"), sum("lost_calls")];
  const lost = records || calls ? formatLost(records, calls, formatCompact) : "some";
  const muted = Math.max(...processes.map((process) => process.muted));
  const hang = hangs.find(({ process }) => processes.some(({ id }) => id === process));
  return [
    hang ? element("span", "badge bad", `hanging ${formatDuration(hang.age, false)}`) : null,
    sum("gaps") > 0 && element("span", "badge bad", `${lost} lost`),
    muted > 0 && element("span", "badge warn", `${formatCount(muted)} muted`),
  ];
}

/**
 * @param {string} name
 * @param {string} place
 * @param {number} calls
 * @returns {HTMLElement[]}
 */
function heading(name, place, calls) {
  return [
    titled(element("b", "clip", name), name),
    element("small", "", `${place} · ${formatCompact(calls)} ${calls === 1 ? "call" : "calls"}`),
  ];
}

/**
 * @param {Process} process
 * @param {View} view
 * @returns {import("./dom.js").Child[]}
 */
function describeProcess(process, view) {
  const { name, host, pid, state, replayed, calls } = process;
  return [
    ...heading(name, host ? `${host} · ${pid}` : `pid ${pid}`, calls),
    replayed && !view.source.store && element("span", "badge", "replayed"),
    state !== "started" && !replayed && element("span", "badge", STATES[state] || state),
    ...troubleBadges([process], view),
  ];
}

/**
 * @param {import("./services.js").Service} service
 * @param {View} view
 * @returns {import("./dom.js").Child[]}
 */
function describeService({ name, members }, view) {
  const calls = members.reduce((sum, process) => sum + process.calls, 0);
  const place = `${members[0].host ? `${members[0].host} · ` : ""}${members.length} processes`;
  return [...heading(name, place, calls), ...troubleBadges(members, view)];
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function sidePanel(navigate) {
  /** The services that are open. */
  const expanded = new Set();
  let wasChosen = "";

  /**
   * @param {{id: string, kind: string}} entry
   * @returns {HTMLElement}
   */
  function create({ id, kind }) {
    const button = element("button");
    button.addEventListener("click", () => {
      if (kind !== "service") return navigate({ process: id, offset: 0, zoom: "" });
      if (!expanded.delete(id)) expanded.add(id);
      navigate({}, false);
    });
    return button;
  }

  return (view, query) => {
    const { count, rows } = view.processes;
    const chosen = rows.some(({ id }) => id === query.process) ? query.process : "";
    const all = element("b", "", `All processes (${formatCount(count)})`);
    /** @type {{id: string, kind: string, content: import("./dom.js").Child[]}[]} */
    const entries = [{ id: "", kind: "", content: [all] }];
    for (const service of groupServices(rows)) {
      const { id, members } = service;
      const kind = members.length > 1 ? "member" : "";
      if (kind) entries.push({ id, kind: "service", content: describeService(service, view) });
      if (chosen !== wasChosen && members.some((member) => member.id === chosen)) expanded.add(id);
      for (const member of !kind || expanded.has(id) ? members : []) {
        entries.push({ id: member.id, kind, content: describeProcess(member, view) });
      }
    }
    wasChosen = chosen;
    fill(titled(byId("source"), view.source.label), view.source.label);
    renderTotals(view);
    syncList(byId("processes"), entries, create, (button, { id, kind, content }) => {
      button.className = kind;
      if (kind === "service") button.setAttribute("aria-expanded", String(expanded.has(id)));
      else button.setAttribute("aria-pressed", String(id === chosen));
      fill(button, ...content);
    });
    const more = count - rows.length;
    fill(byId("processes-more"), more > 0 && `${formatCount(more)} quieter ones are not listed.`);
  };
}
