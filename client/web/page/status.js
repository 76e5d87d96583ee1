/** Whether the figures are current. If not, the top bar says so, since it is always in sight. */

import { byId, element, fill } from "./dom.js";
import { formatClock } from "./format.js";

/** @typedef {import("./api.js").View} View */

/**
 * @param {string} status
 * @param {string} tone
 * @param {string} [alarm]
 */
function show(status, tone, alarm) {
  fill(byId("status"), status);
  byId("status").className = tone;
  fill(byId("alarm"), ...(alarm ? [element("b", "", status), element("span", "", alarm)] : []));
  byId("alarm").className = `banner ${tone}`;
}

/**
 * @param {View} view
 * @returns {boolean} Whether it has only a part of a file yet.
 */
export function isReading({ source }) {
  return !source.timed && source.state === "live";
}

/**
 * @param {number} sinceMs
 * @param {string} reason
 */
export function showSilence(sinceMs, reason) {
  const since = `xrayctl web has not answered since ${formatClock(sinceMs)}`;
  show("Not connected", "bad", `${since}, so the figures are old. ${reason}`);
}

/**
 * @param {View} view
 * @param {import("./api.js").Query} query
 */
export function renderStatus(view, { until }) {
  const { state, peer, progress, refusal, since_ms: sinceMs, timed } = view.source;
  const since = `since ${formatClock(sinceMs || 0)}. The figures end there.`;
  if (refusal) {
    show("Stopped", "bad", `These figures are incomplete: ${refusal.message}.`);
  } else if (state === "disconnected") {
    show("Reconnecting", "bad", `${peer} has been away ${since}`);
  } else if (state === "stalled") {
    show("Stalled", "bad", `${peer} has sent nothing ${since}`);
  } else if (isReading(view)) {
    show("Reading", "warn", `The figures are partial${progress ? ` (${progress})` : ""}.`);
  } else if (until && timed && !view.span.end_ms) {
    show("Paused", "warn", `Nothing is kept from ${formatClock(until)} or before. Press Resume.`);
  } else if (until && timed) {
    show(`Paused at ${formatClock(view.span.end_ms)}`, "");
  } else {
    show(state === "finished" ? "Finished" : "Live", state === "finished" ? "" : "good");
  }
}
