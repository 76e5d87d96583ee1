/** Whether the figures are current. If not, the top bar says so, since it is always in sight. */

import { byId, element, fill } from "./dom.js";
import { formatClock, formatCounted, formatDuration } from "./format.js";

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
  if (alarm) byId("hang").hidden = true;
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

/** @param {number} sinceMs */
export function showRefusedToken(sinceMs) {
  const text =
    "xrayctl web has been restarted, and has a new token. Open the URL that it printed. " +
    `These figures are from ${formatClock(sinceMs)}.`;
  show("Link expired", "bad", text);
}

/**
 * @param {View} view
 * @param {import("./api.js").Query} query
 * @param {boolean} isHanging
 */
function renderStatus(view, { until }, isHanging) {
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
  } else if (isHanging) {
    show("Hanging", "bad");
  } else {
    show(state === "finished" ? "Finished" : "Live", state === "finished" ? "" : "good");
  }
}

/**
 * @param {import("./api.js").Hang[]} hangs
 * @returns {string}
 */
function describeHangs([{ program, pid, name, age }, ...others]) {
  const more = others.length > 0 ? ` ${formatCounted(others.length + 1, "hang")} in all.` : "";
  const state = name ? `in ${name}` : "stopped, by a signal or a debugger,";
  return `${program}[${pid}] has been ${state} for ${formatDuration(age, false)}.${more}`;
}

/**
 * A thread that waits for work may look like a hang, so the reader can dismiss its function.
 *
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: import("./api.js").Query) => void}
 */
export function statusPanel(navigate) {
  const dismissed = new Set();
  /** @type {import("./api.js").Hang[]} */
  let hangs = [];
  byId("hang-show").addEventListener("click", () => {
    navigate({ process: "", call: hangs[0].call });
    byId("running-card").hidden = false;
    byId("running-card").scrollIntoView();
  });
  byId("hang-dismiss").addEventListener("click", () => {
    dismissed.add(hangs[0].name || hangs[0].process);
    navigate({}, false);
  });

  return (view, query) => {
    hangs = view.hangs.filter(({ name, process }) => !dismissed.has(name || process));
    byId("hang").hidden = hangs.length === 0;
    byId("hang-show").hidden = hangs.length === 0 || !hangs[0].call;
    fill(byId("hang-text"), hangs.length > 0 && describeHangs(hangs));
    renderStatus(view, query, hangs.length > 0);
  };
}
